"""LangGraph's JavaScript SDK and both of its `useStream` hooks, on Node. `js/conversation.js` has the steps."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.harness import Hold, Turn, call, fresh

JS = Path(__file__).with_name("js")


@pytest.mark.parametrize("name", ["sdk", "classic-hook", "commands-hook"])
def test_a_client_chats_rejoins_edits_regenerates_and_approves(user, approver, model, payments, name):
    assert (JS / "node_modules").exists(), "run scripts/install-test-tools"
    small, large, hold, endings = fresh("order"), fresh("order"), Hold(), iter(["Paid.", "Paid, as I said."])
    tickets = {
        "greeting": model.script("Hello."),
        "stalling": model.script(Turn(text="First piece, and the rest.", hold=hold)),
        "paying": model.script(call("refund_blind", order_id=small, amount_cents=500), lambda _: next(endings)),
        "large": model.script(call("refund_order", order_id=large, amount_cents=50_000), "Approved and paid."),
    }
    given = {"client": name, "apiUrl": f"{user.url}/langgraph", "user": user.token, "approver": approver.token}
    command = ["node", JS / "conversation.js", json.dumps(given | {"tickets": tickets})]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as node:
        try:
            said = node.stdout.readline()
            hold.release()
            assert (said, node.wait(120)) == ("rejoined\n", 0)
        finally:
            node.kill()
    assert (payments.paid(small), payments.paid(large)) == ([500], [50_000])
    assert len(model.requests(tickets["stalling"])) == 1

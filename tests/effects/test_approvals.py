import json

import pytest

from tests.harness import call, fresh, together


@pytest.mark.parametrize("agent", ["fx", "fx-tool-node"])
def test_a_turn_with_an_email_and_a_large_refund_makes_each_once(agent, user, approver, model, payments, order):
    address = fresh("mail")
    calls = [call("refund_order", order_id=order, amount_cents=90_000), call("send_email", address=address)]
    run_id = user.start(model.script(calls, "Done."), agent)
    [pending] = user.pending(run_id)
    assert (payments.paid(address), payments.paid(order)) == ([1], [])

    approver.decide(run_id, pending, "approve").raise_for_status()
    user.reach(run_id, "succeeded")
    assert (payments.paid(address), payments.paid(order)) == ([1], [90_000])


@pytest.mark.parametrize("agent", ["fx", "fx-tool-node"])
def test_each_of_several_decisions_reaches_its_own_call(agent, user, approver, model, payments):
    orders = {cents: fresh("order") for cents in (20_000, 30_000, 40_000)}
    ticket = model.script([call("refund_order", order_id=o, amount_cents=c) for c, o in orders.items()], "Done.")
    run_id = user.start(ticket, agent)
    pending = {one["args"]["amount_cents"]: one for one in user.pending(run_id)}
    approver.decide(run_id, pending[40_000], "approve").raise_for_status()
    approver.decide(run_id, pending[20_000], "reject", comment="Too much.").raise_for_status()
    approver.decide(run_id, pending[30_000], "approve").raise_for_status()

    user.reach(run_id, "succeeded")
    assert [payments.paid(order) for order in orders.values()] == [[], [30_000], [40_000]]
    assert "Too much." in model.tool_results(ticket)[0]


def test_what_is_approved_is_the_validated_form_that_executes(user, approver, model, payments, order):
    run_id = user.start(ticket := model.script(call("transfer", details={"order_id": order, "x": 1}), "Done."), "fx")
    [pending] = user.pending(run_id)
    assert pending["args"] == {"details": {"order_id": order, "amount_cents": 777}}

    approver.decide(run_id, pending, "approve").raise_for_status()
    run = user.reach(run_id, "succeeded")
    assert payments.paid(order) == [777]
    seen = {"caller": [user.org, run_id, "user", ["user"]], "thread": run["thread_id"], "messages": 2}
    assert json.loads(model.tool_results(ticket)[0]) == seen


def test_an_approval_does_not_cover_arguments_that_have_changed_since(user, approver, admin, model):
    run_id = user.start(ticket := model.script(call("pay_anybody"), "Done."), "fx")
    approver.decide(run_id, *user.pending(run_id), "approve").raise_for_status()

    user.reach(run_id, "succeeded")
    assert "not done" in model.tool_results(ticket)[0]
    assert [one["status"] for one in admin.trace(run_id)["tool_calls"]] == ["failed"]


def test_arguments_that_do_not_validate_are_put_to_nobody(user, model, payments, order, refund):
    run = user.finish(ticket := refund("refund_order", "a lot"), "fx")
    assert (run["attempt"], payments.requests(order)) == (1, [])
    assert "amount_cents" in model.tool_results(ticket)[0]


def test_nan_does_not_slip_past_an_approval_threshold(user, model, payments, order):
    user.finish(ticket := model.script(call("refund_dollars", order_id=order, dollars="NaN"), "Done."), "fx")
    assert "NaN" in model.tool_results(ticket)[0]
    assert payments.requests(order) == []


def test_an_approval_function_that_raises_lets_nothing_through(user, model, payments, order, refund):
    user.finish(ticket := refund("refund_misconfigured"), "fx")
    assert "its approval failed with KeyError" in model.tool_results(ticket)[0]
    assert payments.requests(order) == []


def test_an_approval_that_expires_counts_as_rejected(user, model, payments, order, refund):
    user.finish(ticket := refund("refund_order", 90_000), "fx-impatient")
    assert "rejected" in model.tool_results(ticket)[0]
    assert payments.requests(order) == []


def test_always_ask_puts_up_an_effect_that_asks_for_nothing(admin, payments, order, refund):
    [pending] = admin.pending(admin.start(refund("refund_blind"), "fx", tool_approval_mode="always_ask"))
    assert (pending["kind"], payments.requests(order)) == ("approval", [])


def test_always_trust_does_not_waive_a_tools_own_approval(admin, refund):
    [pending] = admin.pending(admin.start(refund("refund_order", 90_000), "fx", tool_approval_mode="always_trust"))
    assert pending["kind"] == "approval"


def test_an_effect_works_in_every_kind_of_graph(user, approver, payments):
    def refund_through(agent):
        order = fresh("order")
        run_id = user.start({"order_id": order, "amount_cents": 90_000}, agent)
        approver.decide(run_id, *user.pending(run_id), "approve").raise_for_status()
        result = user.reach(run_id, "succeeded")["output"]["result"]
        paid = [payments.paid(name) for name in (f"mail-{order}", order, f"apology-{order}")]
        assert (paid, result) == ([[1], [90_000], []], f"refunded 90000 cents of {order}"), agent

    nodes = ["sync-node", "async-node", "own-loop", "functional", "subgraph", "sync-subgraph", "unsaved-subgraph"]
    handlers_that_catch_the_pause = ["swallowing", "swallowing-quietly", "wrapping"]
    together(*(lambda kind=kind: refund_through(f"fx-{kind}") for kind in nodes + handlers_that_catch_the_pause))


def test_an_approval_function_that_hangs_lets_nothing_through(user, model, payments, order, refund):
    user.finish(ticket := refund("refund_undecided"), "fx")
    assert "its approval failed with TimeoutError" in model.tool_results(ticket)[0]
    assert payments.requests(order) == []

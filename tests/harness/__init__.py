"""Real processes for tests. Only the model and the payment provider are scripted.

    from tests.harness import Turn, call, fresh, until

    def test_a_refund_is_paid_once(user, model, payments):
        order = fresh("order")
        ticket = model.script(call("refund_order", order_id=order, amount_cents=500), "Done.")
        run = user.reach(user.start(ticket), "succeeded")
        assert run["output"]["text"] == "Done." and payments.paid(order) == [500]

Fixtures (tests/conftest.py):

    stack          one for the whole session; never kill its processes
    idle_stack     likewise, with no worker or dispatcher, for tests that play those over gRPC
    private_stack  a function: `with private_stack(fragments=["base"], replicas={"worker": 2}) as stack:`
    model, payments, org, and that org's callers on `stack`: user, approver, auditor, admin, operator

`stack.py` has callers, gRPC, SQL, metrics, logs and faults; `caller.py` REST and SSE; `model.py` and `payments.py` the
scripts and holds. All of it blocks, and is safe in threads: `together` runs scenarios side by side.

The project is every `tests/project/*.yaml`, merged. In those `${MODEL_URL}` and `${PAYMENTS_URL}` are filled in, and
workers have both as variables.
"""

from runstead._local.standins.model import Call, call
from runstead._local.standins.payments import receipt
from tests.harness.caller import Caller, Event
from tests.harness.model import HttpError, Model, Turn
from tests.harness.payments import Provider
from tests.harness.stack import API_KEY, RUNSTEAD, Stack
from tests.harness.waiting import Hold, fresh, together, until

__all__ = [
    "API_KEY",
    "RUNSTEAD",
    "Call",
    "Caller",
    "Event",
    "Hold",
    "HttpError",
    "Model",
    "Provider",
    "Stack",
    "Turn",
    "call",
    "fresh",
    "receipt",
    "together",
    "until",
]

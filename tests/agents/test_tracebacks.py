"""What the author of an agent learns when it goes wrong."""

import json

from tests.harness import call, fresh
from tests.harness.stack import API_KEY


def fail(user, **input):
    return user.reach(user.start({"invoice": "A-7", **input}, "invoices"), "failed")["run_id"]


def traceback(reader, run_id):
    return reader.trace(run_id)["attempts"][0]["traceback"]


def logged(stack, run_id):
    return {
        line["event"]: line for line in map(json.loads, (x for x in stack.log("worker").split("\n") if run_id in x))
    }


def test_only_an_admin_reads_a_failures_traceback_and_it_has_no_secret(stack, user, admin, auditor):
    run_id = fail(user)

    for text in (traceback(admin, run_id), logged(stack, run_id)["the graph raised"]["exception"]):
        assert "failures.py" in text and "in read_invoice" in text
        assert "LookupError: no invoice A-7 under [secret]" in text
        assert API_KEY not in text and "langgraph" not in text
    assert traceback(auditor, run_id) is None
    assert "failures.py" not in json.dumps([auditor.trace(run_id), user.run(run_id)])


def test_a_huge_traceback_keeps_its_first_cause_and_its_error(user, admin):
    text = traceback(admin, fail(user, causes=20))

    assert len(text) < 13_000
    assert "OSError: xxx" in text[:100] and "LookupError: no invoice A-7" in text[-500:]


def test_erasure_takes_the_traceback(user, admin):
    run_id = fail(user)

    assert admin.post(f"/threads/{user.run(run_id)['thread_id']}/erase").status_code == 200
    assert traceback(admin, run_id) is None


def test_a_tools_error_is_traced_although_the_run_goes_on(user, admin, model):
    run = user.finish(model.script(call("split_bill", people=0), "Sorry."), "waiter")

    assert "return 100 / people" in traceback(admin, run["run_id"])


def test_the_cause_of_an_unknown_effect_is_traced_and_logged(stack, user, admin, model, payments):
    payments.fail(order := fresh("order"), 502, paid=True)
    run_id = user.start(model.script(call("refund_blind", order_id=order, amount_cents=500)))
    user.reach(run_id, "waiting_for_user")

    assert "in refund_blind" in traceback(admin, run_id) and "502 Bad Gateway" in traceback(admin, run_id)
    assert "502 Bad Gateway" in logged(stack, run_id)["the outcome of an effect is unknown"]["exception"]


def test_users_logging_keeps_its_extra_fields_and_gains_the_run(stack, user, org):
    run_id = fail(user)

    expected = {"logger": "billing", "invoice": "A-7", "run_id": run_id, "org_id": org, "extra_run_id": "their own"}
    assert logged(stack, run_id)["reading"].items() >= expected.items()

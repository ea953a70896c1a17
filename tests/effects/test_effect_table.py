"""The table in docs/effects.md, row by row."""

import json

import pytest

from tests.harness import call, fresh, receipt, together, until


def test_a_call_that_authorize_refuses_reveals_nothing_and_is_audited(stack, org, model, payments, admin):
    order = fresh("ann-order")
    ann, bob = (stack.caller(org, "user", subject=name) for name in ("ann", "bob"))
    own, foreign = (model.script(call("refund_own", order_id=order, amount_cents=500), "Done.") for _ in range(2))
    ann.finish(own, "fx")
    run_id = bob.finish(foreign, "fx")["run_id"]

    assert model.tool_results(foreign) == ["Error: The user is not allowed to do this."]
    assert payments.paid(order) == [500]
    assert [one["status"] for one in admin.trace(run_id)["tool_calls"]] == ["denied"]
    [entry] = until(lambda: admin.read("/audit", run_id=run_id)["entries"])
    assert (entry["actor"], entry["action"]) == ("bob", "effect.denied")


def test_a_finished_call_is_answered_from_the_record_when_its_node_runs_again(user, admin, payments, order):
    run_id = user.start({"order_id": order, "amount_cents": 500}, "fx-twice")
    user.decide(run_id, *user.pending(run_id), "answer", value="yes")

    assert user.reach(run_id, "succeeded")["output"]["result"] == [receipt(order, 500)] * 2 + ["yes"]
    assert payments.paid(order) == [500, 500], "the node makes two calls, and is run twice"
    assert len(admin.trace(run_id)["tool_calls"]) == 2
    assert [event.type for event in user.events(run_id)].count("tool.completed") == 2


def test_runs_with_one_key_and_the_same_arguments_share_one_call(user, model, payments, order, refund):
    tickets = [refund("refund_keyed") for _ in range(5)]
    together(*(lambda ticket=ticket: user.finish(ticket, "fx") for ticket in tickets))

    assert len(payments.requests(order)) == 1
    assert [model.tool_results(ticket) for ticket in tickets] == [[receipt(order, 500)]] * 5


def test_a_run_that_waits_for_a_key_in_flight_gives_its_slot_back(user, model, payments, order, refund):
    reply, second = payments.hold_reply(order), refund("refund_keyed")
    first_id = user.start(refund("refund_keyed"), "fx")
    reply.wait_reached()
    second_id = user.start(second, "fx")
    assert user.event(second_id, "run.requeued").data["reason"] == "effect_in_flight"
    reply.release()

    for run_id in (first_id, second_id):
        user.reach(run_id, "succeeded")
    assert (payments.paid(order), model.tool_results(second)) == ([500], [receipt(order, 500)])


def test_a_key_belongs_to_one_org(stack, user, payments, order, refund):
    for caller in (user, stack.caller(fresh("org"), "user")):
        caller.finish(refund("refund_keyed"), "fx")
    assert payments.paid(order) == [500, 500]


def test_the_same_key_with_other_arguments_is_a_conflict_that_does_not_show_them(user, model, payments, order, refund):
    user.finish(refund("refund_keyed", 4321), "fx")
    user.finish(other := refund("refund_keyed", 600), "fx")

    [told] = model.tool_results(other)
    assert "conflicts" in told and "4321" not in told
    assert payments.paid(order) == [4321]


def test_a_rejected_effect_tells_the_model_and_frees_its_key(user, model, payments, order, refund):
    payments.fail(order, 402)
    user.finish(declined := refund("refund_order"), "fx")
    assert model.tool_results(declined) == ["Error: the refund was declined"]

    user.finish(refund("refund_order", 600), "fx")
    assert payments.paid(order) == [600]


def test_a_rejection_after_a_try_that_timed_out_leaves_the_effect_unknown(user, model, payments, order, refund):
    reply = payments.hold_reply(order)
    payments.fail(order, 200, paid=True)
    payments.fail(order, 402)
    [pending] = user.pending(user.start(refund("refund_hasty"), "fx"))
    reply.release()
    assert pending["kind"] == "unknown_effect"

    user.finish(other := refund("refund_hasty", 600), "fx")
    assert "conflicts" in model.tool_results(other)[0], "the key was freed"
    assert payments.paid(order) == [500]


def test_an_idempotent_effect_is_tried_again_under_one_key(user, admin, payments, order, refund):
    payments.fail(order, 500, 503, paid=True)
    run = user.finish(refund("refund_order"), "fx")

    [recorded] = admin.trace(run["run_id"])["tool_calls"]
    assert [request.key for request in payments.requests(order)] == [recorded["idempotency_key"]] * 3
    assert (payments.paid(order), recorded["status"], run["attempt"]) == ([500], "succeeded", 1)


def test_an_idempotent_effect_that_never_answers_goes_to_a_person(user, payments, order, refund):
    payments.fail(order, *[500] * 10)
    [pending] = user.pending(user.start(refund("refund_order"), "fx"))
    assert (pending["kind"], len(payments.requests(order))) == ("unknown_effect", 4)


def test_reconcile_finds_a_payment_whose_reply_was_lost(user, model, payments, order, refund):
    payments.fail(order, 500, paid=True)
    user.finish(ticket := refund("refund_checked"), "fx")
    assert (model.tool_results(ticket), len(payments.requests(order))) == ([receipt(order, 500)], 1)


def test_not_happened_is_acted_on_only_after_the_time_out(user, admin, payments, order, refund):
    payments.fail(order, 500)
    run_id = user.start(refund("refund_checked"), "fx")
    assert user.event(run_id, "run.requeued").data["reason"] == "effect_in_doubt"
    assert len(payments.requests(order)) == 1

    user.reach(run_id, "succeeded")
    assert (payments.paid(order), len(payments.requests(order))) == ([500], 2)


def test_a_request_that_arrives_late_is_found_and_not_repeated(user, payments, order, refund):
    payments.fail(order, 504)
    run_id = user.start(refund("refund_checked"), "fx")
    user.event(run_id, "run.requeued")
    payments.pay(payments.requests(order)[0])

    user.reach(run_id, "succeeded")
    assert (payments.paid(order), len(payments.requests(order))) == ([500], 1)


@pytest.mark.parametrize("order", [fresh("silent"), fresh("raising")], ids=["returns None", "raises"])
def test_a_reconcile_that_cannot_tell_goes_to_a_person(user, payments, order, refund):
    payments.fail(order, 500)
    [pending] = user.pending(user.start(refund("refund_shrugged"), "fx"))
    assert (pending["kind"], len(payments.requests(order))) == ("unknown_effect", 1)


def test_a_person_says_that_an_unknown_effect_happened(user, approver, model, payments, order, refund):
    payments.fail(order, 500, paid=True)
    run_id = user.start(ticket := refund("refund_blind"), "fx")
    approver.decide(run_id, *user.pending(run_id), "happened", value={"receipt": 7}).raise_for_status()

    user.reach(run_id, "succeeded")
    assert json.loads(model.tool_results(ticket)[0]) == {"receipt": 7}
    assert len(payments.requests(order)) == 1


def test_a_person_says_that_an_unknown_effect_did_not_happen(user, approver, payments, order, refund):
    payments.fail(order, 500)
    run_id = user.start(refund("refund_unchecked"), "fx")
    approver.decide(run_id, *user.pending(run_id), "not_happened").raise_for_status()

    user.reach(run_id, "succeeded")
    assert (payments.paid(order), len(payments.requests(order))) == ([500], 2)


def test_an_unknown_effect_outlives_its_cancelled_run_and_keeps_its_key(user, approver, model, payments, order, refund):
    payments.fail(order, 500, paid=True)
    first_id = user.start(refund("refund_keyed"), "fx")
    user.pending(first_id)
    [pending] = user.cancel(first_id)["pending"]
    second_id = user.start(second := refund("refund_keyed"), "fx")
    user.pending(second_id)

    approver.decide(first_id, pending, "happened", value="paid by hand").raise_for_status()
    user.reach(second_id, "succeeded")
    assert (model.tool_results(second), payments.paid(order)) == (["paid by hand"], [500])

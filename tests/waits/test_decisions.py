"""Approvals with changed arguments, and questions that go to an approver or expire."""

import pytest

from tests.harness import call, fresh, until
from tests.waits.steps import audited, got, make_due, signal, start, waits_for


def approve(approver, run_id, **args):
    return approver.decide(run_id, approver.pending(run_id)[0], "approve", args=args)


def test_the_call_is_made_with_the_approvers_arguments_and_everybody_is_told(
    user, approver, admin, model, payments, order
):
    ticket = model.script(call("refund_returned", order_id=order, cents=90_000), "Done.")
    run_id = user.start(ticket, "waits-declared")
    [pending], args = user.pending(run_id), {"order_id": order, "cents": 20_000}
    replies = [approver.decide(run_id, pending, "approve", **more) for more in ({"args": args}, {"args": args}, {})]
    assert [reply.status_code for reply in replies] == [200, 200, 409]
    user.reach(run_id, "succeeded")
    [told] = model.tool_results(ticket)
    assert payments.paid(order) == [20_000] and '"cents":20000' in told and told.endswith("paid 20000")
    details = audited(admin, "approval.granted")[0]["details"]
    assert (details["args"]["cents"], details["approved_args"]) == (90_000, args)
    trace = admin.trace(run_id)
    assert trace["decisions"][0]["approved_args"] == trace["tool_calls"][0]["args"] == args
    admin.reach(admin.post(f"/runs/{run_id}/replay", {"idempotency_key": "again"}).json()["run_id"], "succeeded")
    assert model.tool_results(ticket) == ["paid 20000"]


def test_arguments_of_the_wrong_shape_leave_the_approval_open(user, approver, payments, order):
    run_id = start(user, [["refund", order, 90_000]])
    for wrong, words in [
        ({}, "'cents' is a required"),
        ({"cents": "1"}, "args.cents"),
        ({"cents": 0}, "minimum"),
        ({"cents": 1, "to": 2}, "'to'"),
    ]:
        refused = approve(approver, run_id, order_id=order, **wrong)
        assert refused.status_code == 400 and words in refused.json()["detail"]
    [pending] = user.pending(run_id)
    assert approver.decide(run_id, pending, "reject", args={"order_id": order, "cents": 1}).status_code == 400
    approve(approver, run_id, order_id=order, cents=13).raise_for_status()  # only the tool's own validator objects
    [again] = user.pending(run_id)
    assert again["args"] == pending["args"] and "unlucky" in again["value"]
    approver.decide(run_id, again, "approve").raise_for_status()
    assert (got(user, run_id), payments.paid(order)) == ([["paid 90000"]], [90_000])


def test_changed_arguments_are_authorised_and_keyed_afresh(user, approver, payments, order):
    other = fresh("order")
    got(user, start(user, [["refund", other, 5]]))
    for args, words in [((order, 666), "not allowed"), ((other, 6), "conflicts"), ((other, 5), "paid 5")]:
        run_id = start(user, [["refund", order, 90_000]])
        approve(approver, run_id, order_id=args[0], cents=args[1]).raise_for_status()
        assert words in got(user, run_id)[0][0]
    assert (payments.paid(order), payments.paid(other)) == ([], [5])


@pytest.mark.parametrize("shape", ["node", "unsaved"])
def test_a_changed_call_pays_once_though_it_is_made_again_and_resembles_another(
    user, approver, shop, payments, order, shape
):
    run_id = start(
        user, [["tip", order, 5], ["tip", order, 90_000], ["fail", fresh("once")], ["signal", "a"]], shape=shape
    )
    approve(approver, run_id, order_id=order, cents=5).raise_for_status()
    waits_for(user, run_id, "a")
    signal(shop, "a")
    assert (got(user, run_id)[0][:2], payments.paid(order)) == (["paid 5"] * 2, [5, 5])


def test_a_question_may_go_to_an_approver_who_did_not_create_the_run(stack, admin, approver, org):
    published = admin.put("/agents/reviewed", {"graph": "waits-program", "answered_by": "approver"}).json()
    creator = stack.caller(org, "user", "approver")
    run_id = start(creator, [["ask", "Why?"]], agent="reviewed")
    [pending] = creator.pending(run_id)
    assert pending["needs_approver"] and published["definition"]["answered_by"] == "approver"
    answers = [one.decide(run_id, pending, "answer", value="So.").status_code for one in (creator, admin, approver)]
    assert (answers, got(creator, run_id)) == ([403, 403, 200], [["So."]])


def test_a_question_that_expires_fails_its_run(stack, admin):
    admin.put(
        "/agents/hasty", {"graph": "waits-program", "limits": {"question_timeout_seconds": 3600}}
    ).raise_for_status()
    run_id = start(admin, [["ask", "Why?"]], [["ask", "How?"]], [["sleep", 3600]], agent="hasty", thread_id="t")
    behind, pending = start(admin, [["sleep", 0]], agent="hasty", thread_id="t"), admin.pending(run_id)[0]
    make_due(stack, run_id)
    assert admin.decide(run_id, pending, "answer", value="So.").status_code == 409
    run = admin.reach(run_id, "failed")
    assert (run["error"]["code"], run["pending"], run["waits"]) == ("question_expired", [], [])
    audited(admin, "question.expired")
    until(lambda: admin.run(behind)["status"] == "succeeded")

import pytest

from tests.harness import call, fresh


def answer(user, run_id, question, value):
    [pending] = user.pending(run_id)
    assert (pending["kind"], pending["value"]) == ("input", question)
    user.decide(run_id, pending, "answer", value=value).raise_for_status()
    return pending["pending_id"]


def test_two_questions_around_an_approval_each_get_their_own_answer(user, approver, payments, order):
    run_id = user.start({"order_id": order, "amount_cents": 90_000}, "fx-asking")
    first = answer(user, run_id, "First?", False)
    approver.decide(run_id, *user.pending(run_id), "approve").raise_for_status()
    second = answer(user, run_id, "Second?", {"n": 2**53 + 1})

    assert user.reach(run_id, "succeeded")["output"]["result"] == [False, {"n": 2**53 + 1}]
    assert first != second and payments.paid(order) == [90_000]


@pytest.mark.parametrize("agent", ["fx-asking-in-tasks", "fx-asking-in-subgraph"])
def test_a_thread_whose_last_run_was_cancelled_at_a_question_asks_afresh(agent, user):
    thread = fresh("thread")
    cancelled_id = user.start({}, agent, thread_id=thread)
    answer(user, cancelled_id, "First?", "old")
    user.pending(cancelled_id)
    user.cancel(cancelled_id)

    run_id = user.start({"amount_cents": 1}, agent, thread_id=thread)
    answer(user, run_id, "First?", 1)
    answer(user, run_id, "Second?", 2)
    assert user.reach(run_id, "succeeded")["output"]["result"] == [1, 2]


def test_an_answer_is_not_used_twice_when_its_run_is_requeued(user, payments, order, refund):
    reply = payments.hold_reply(order)
    user.start(refund("refund_keyed"), "fx")
    reply.wait_reached()
    run_id = user.start({"order_id": order, "amount_cents": 500}, "fx-asking-and-waiting")
    answer(user, run_id, "First?", 1)
    user.event(run_id, "run.requeued")
    reply.release()

    answer(user, run_id, "Second?", 2)
    assert user.reach(run_id, "succeeded")["output"]["result"] == [1, 2]


def test_a_question_and_an_approval_in_one_turn_wait_together(user, approver, model, payments, order):
    calls = [call("refund_order", order_id=order, amount_cents=90_000), call("ask_user", question="Why?")]
    run_id = user.start(ticket := model.script(calls, "Done."), "fx-tool-node")
    pending = {one["kind"]: one for one in user.pending(run_id)}
    user.decide(run_id, pending["input"], "answer", value="It broke.").raise_for_status()
    approver.decide(run_id, pending["approval"], "approve").raise_for_status()

    user.reach(run_id, "succeeded")
    assert (model.tool_results(ticket)[1], payments.paid(order)) == ("It broke.", [90_000])


def test_an_answer_that_does_not_fit_its_schema_is_asked_for_again(user):
    run_id = user.start({}, "fx-asking-typed")
    answer(user, run_id, "How many?", "plenty")
    answer(user, run_id, "How many?", 3)
    assert user.reach(run_id, "succeeded")["output"] == {"result": 3}


def test_a_breakpoint_waits_for_any_answer(user, payments, order):
    run_id = user.start({"order_id": order, "amount_cents": 500}, "fx-with-breakpoint")
    user.pending(run_id)
    assert payments.paid(order) == []
    answer(user, run_id, {"next": ["mail_and_refund"]}, True)
    user.reach(run_id, "succeeded")
    assert payments.paid(order) == [500]


def test_a_breakpoint_after_a_node_is_asked_about_once(user):
    run_id = user.start({}, "stopping-after")
    answer(user, run_id, {"next": ["act"]}, True)
    assert user.reach(run_id, "succeeded")["attempt"] == 2

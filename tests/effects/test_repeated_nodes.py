import pytest

from tests.harness import receipt


@pytest.mark.parametrize("agent", ["failing-after", "failing-after-unsaved", "failing-then-denied"])
def test_a_retried_node_gets_the_result_of_its_first_try(agent, user, payments, order):
    run = user.finish({"order_id": order, "amount_cents": 500}, agent)
    assert (run["output"]["result"], payments.paid(order)) == (receipt(order, 500), [500])


def test_a_retried_node_waits_for_its_call_in_flight(user, payments, order):
    reply, first_try, second_try = (payments.hold_reply(f"{name}{order}") for name in ("", "try-1-", "try-2-"))
    run_id = user.start({"order_id": order, "amount_cents": 500}, "failing-while")
    reply.wait_reached()
    first_try.release()
    second_try.wait_reached()
    second_try.release()
    reply.release()

    assert user.reach(run_id, "succeeded")["output"]["result"] == receipt(order, 500)
    assert payments.paid(order) == [500]


def test_a_call_that_was_made_stands_though_it_would_no_longer_be_authorised(user, admin, payments, order):
    run_id = user.start({"order_id": order, "amount_cents": 500}, "asking-after")
    user.decide(run_id, user.pending(run_id)[0], "answer", value="Yes.")

    assert user.reach(run_id, "succeeded")["output"]["result"] == [receipt(order, 500), "Yes."]
    assert [one["status"] for one in admin.trace(run_id)["tool_calls"]] == ["succeeded"]
    assert payments.paid(order) == [500]

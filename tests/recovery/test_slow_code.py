import os
import signal
import time

from tests.harness import call, fresh, until


def test_effects_that_last_three_leases_keep_them(stack, user, payments, refund, lease_seconds):
    runs = {}
    for tool in ("refund_order", "refund_blind", "refund_blocking_the_loop"):
        reply = payments.hold_reply(order := fresh("order"))
        runs[order] = user.start(refund(tool, order), "recovering"), reply
        reply.wait_reached()
    time.sleep(3 * lease_seconds)  # the passing of time is the fault

    for _, reply in runs.values():
        reply.release()
    for order, (run_id, _) in runs.items():
        assert (user.reach(run_id, "succeeded")["attempt"], len(payments.requests(order))) == (1, 1)


def test_sigterm_lets_a_long_effect_finish_and_hands_its_run_over(
    stack, user, model, payments, order, refund, lease_seconds, outcomes, worker_of
):
    reply = payments.hold_reply(order)
    run_id = user.start(ticket := refund("refund_blind", order), "recovering")
    reply.wait_reached()
    pid = stack.pids("worker")[worker_of(run_id)]
    os.kill(pid, signal.SIGTERM)
    time.sleep(3 * lease_seconds)  # the passing of time is the fault
    reply.release()

    user.reach(run_id, "succeeded")
    assert outcomes(run_id) == ["released", "succeeded"]
    assert (len(payments.requests(order)), len(model.requests(ticket))) == (1, 3)
    until(lambda: pid not in stack.pids("worker"))


def test_a_run_that_blocks_the_loop_past_its_time_out_is_failed(user, payments, order, model):
    reply = payments.hold_reply(order)
    ticket = model.script(call("refund_blocking_the_loop", order_id=order, amount_cents=500), "Done.")
    try:
        run = user.reach(user.start(ticket, "recovering-timed"), "failed")
    finally:
        reply.release()
    assert (run["error"]["code"], [one["kind"] for one in run["pending"]]) == ("timeout", ["unknown_effect"])


def test_a_hundred_sync_nodes_that_wait_for_async_effects_all_finish(user, payments):
    orders = [fresh("order") for _ in range(100)]
    replies = [payments.hold_reply(order) for order in orders]
    runs = [user.start({"order_id": order, "amount_cents": 500}, "fx-sync-node") for order in orders]
    for reply in replies:
        reply.wait_reached()
    for reply in replies:
        reply.release()

    for run_id in runs:
        user.reach(run_id, "succeeded")
    assert [payments.paid(order) for order in orders] == [[500]] * 100


def test_a_drain_does_not_reach_code_that_would_take_it_for_an_error(stack, user, payments, order, outcomes, worker_of):
    reply = payments.hold_reply(order)
    run_id = user.start({"order_id": order}, "falling-back")
    reply.wait_reached()
    drains = stack.log("worker").count('"draining"')
    stack.children["worker"][worker_of(run_id)].signal(signal.SIGTERM)
    until(lambda: stack.log("worker").count('"draining"') > drains)
    reply.release()

    assert user.reach(run_id, "succeeded")["output"]["result"] == 2
    assert outcomes(run_id) == ["released", "succeeded"]

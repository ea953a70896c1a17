import os
import signal

from tests.harness import Hold, Turn
from tests.recovery.records import event_types


def assert_cancelled_and_thread_free(user, model, run_id):
    thread_id = user.reach(run_id, "cancelled")["thread_id"]
    assert event_types(user, run_id)[-1] == "run.cancelled"
    user.finish(model.script("Hello."), "recovering", thread_id=thread_id)


def test_a_cancel_reaches_the_worker_while_nats_is_down(stack, user, model, lease_seconds, outcomes):
    run_id = user.start(model.script(Turn("Never.", hold=(hold := Hold()))), "recovering")
    hold.wait_reached()
    with stack.down("nats"):
        user.cancel(run_id)
        user.reach(run_id, "cancelled", lease_seconds)
    hold.release()
    assert outcomes(run_id) == ["cancelled"]
    assert_cancelled_and_thread_free(user, model, run_id)


def test_a_run_is_cancelled_while_its_worker_is_dead(user, model, payments, order, refund, fault):
    killed = fault("before_intent", "SIGKILL")
    run_id = user.start(refund("refund_blind", order), "recovering")
    killed()
    user.cancel(run_id)
    assert_cancelled_and_thread_free(user, model, run_id)
    assert payments.requests(order) == []


def test_a_run_is_cancelled_while_its_manifest_is_being_written(user, model, fault):
    frozen = fault("before_manifest", "SIGSTOP")
    run_id = user.start(ticket := model.script("Never."), "recovering")
    pid = frozen()
    try:
        user.cancel(run_id)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert_cancelled_and_thread_free(user, model, run_id)
    assert model.requests(ticket) == []

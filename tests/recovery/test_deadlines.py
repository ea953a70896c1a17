"""A try has one deadline, which the ledger and the worker share, even while the worker is held up."""

import os
import signal
from datetime import timedelta

import pytest

from tests.harness import call, fresh, until


@pytest.fixture(scope="module")
def stack(private_stack, faults):
    """One worker, so that every run shares its graph loop, and a lease that outlasts a short freeze."""
    env = {"worker": {"FAULTS": str(faults)}}
    with private_stack(fragments=["base", "effects", "repeats", "recovery"], env=env, lease_seconds=30) as stack:
        yield stack


def effect_of(stack, run_id):
    statement = "SELECT status, tries, try_deadline - now() AS time_left FROM run_api.effects WHERE run_id = $1"
    return next(iter(stack.sql(statement, run_id)), None)


def test_a_try_that_cannot_start_in_time_has_its_deadline_moved_first(stack, user, payments, order, model, fault):
    frozen, reply = fault("after_intent", "SIGSTOP"), payments.hold_reply(order)
    run_id = user.start(model.script(call("refund_checked", order_id=order, amount_cents=500), "Done."), "fx")
    pid = frozen()
    until(lambda: effect_of(stack, run_id)["time_left"] < timedelta(seconds=1))
    os.kill(pid, signal.SIGCONT)
    reply.wait_reached()
    effect = effect_of(stack, run_id)
    reply.release()

    assert effect["time_left"] > timedelta(seconds=3), "the ledger must allow the request all of its time-out"
    assert (user.reach(run_id, "succeeded")["attempt"], effect["tries"], payments.paid(order)) == (1, 1, [500])


@pytest.mark.parametrize("tool", ["refund_unchecked", "refund_hasty"], ids=["sync", "async"])
def test_an_answer_that_arrives_while_another_run_blocks_the_loop_counts(stack, user, payments, order, model, tool):
    reply, block = payments.hold_reply(order), payments.hold_reply(blocker := fresh("order"))
    other = stack.caller(fresh("org"), "user")
    run_id = user.start(model.script(call(tool, order_id=order, amount_cents=500), "Done."), "fx")
    reply.wait_reached()
    [[deadline]] = stack.sql("SELECT try_deadline FROM run_api.effects WHERE run_id = $1", run_id)
    blocking = other.start(
        model.script(call("refund_blocking_the_loop", order_id=blocker, amount_cents=1), "Done."), "recovering"
    )
    block.wait_reached()
    reply.release()
    until(lambda: stack.sql("SELECT now() > $1", deadline)[0][0])
    effect = effect_of(stack, run_id)
    block.release()

    assert effect["status"] == "succeeded" or effect["time_left"] > timedelta(0)
    for caller, one in ((user, run_id), (other, blocking)):
        caller.reach(one, "succeeded")
    assert (effect_of(stack, run_id)["tries"], len(payments.requests(order))) == (1, 1)

"""A batch neither waits on one run nor fails for one."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from runstead.internal.v1.commit_pb2 import ReceiptStatus
from tests.harness import fresh, until
from tests.ledger.puppet import PAUSED, SUCCEEDED, claim, outcome

AT_ONCE_SECONDS = 3  # a transaction outside a batch waits 10 s for a lock


@pytest.fixture
def neighbour(stack):
    return stack.caller(fresh("org"), "user")


def statuses(receipts):
    return [ReceiptStatus.Name(receipt.status).removeprefix("RECEIPT_STATUS_").lower() for receipt in receipts]


def at_once(action, *arguments):
    began = time.monotonic()
    result = action(*arguments)
    assert time.monotonic() - began < AT_ONCE_SECONDS
    return result


@pytest.mark.parametrize("table", ["agent_runs", "threads", "run_counters", "effects", "leases"])
def test_a_commit_that_meets_a_lock_is_sent_again_alone(stack, puppet, user, neighbour, org, table):
    held = puppet.begin(org, user.start("Hello."))
    held.claim()
    others = [puppet.begin(caller.org, caller.start("Hello.")) for caller in (user, neighbour)]
    commits = [attempt.prepare(outcome(), ending=SUCCEEDED) for attempt in (held, *others)]
    column = "thread_key" if table == "threads" else "run_id"
    with stack.locked(f"{table} WHERE {column} = $1", held.fence.run_id):
        assert statuses(at_once(puppet.send, *commits)) == ["retry", "committed", "committed"]
    assert statuses([held.repeat()]) == ["committed"]
    assert user.run(held.fence.run_id)["status"] == "succeeded"


def test_many_locked_runs_of_one_org_do_not_hide_another_orgs(stack, puppet, user, neighbour, org):
    attempts = [puppet.begin(caller.org, caller.start("Hello.")) for caller in [user] * 20 + [neighbour]]
    with stack.locked("agent_runs WHERE org_id = $1", org):
        receipts = at_once(puppet.send, *(attempt.prepare(ending=SUCCEEDED) for attempt in attempts))
    assert statuses(receipts) == ["retry"] * 20 + ["committed"]


def test_a_worker_that_knows_no_retry_receipt_is_told_of_an_outage(stack, puppet, user, org):
    attempt = puppet.begin(org, user.start("Hello."))
    with stack.locked("agent_runs WHERE org_id = $1", org), pytest.raises(grpc.RpcError) as refused:
        puppet.send(attempt.prepare(ending=SUCCEEDED), accepts_retry=False)
    assert refused.value.code() == grpc.StatusCode.UNAVAILABLE


def test_a_second_commit_of_one_attempt_is_refused_alone(puppet, user, neighbour, org):
    twice, other = puppet.begin(org, user.start("Hello.")), puppet.begin(neighbour.org, neighbour.start("Hello."))
    receipts = puppet.send(twice.prepare(), twice.prepare(), other.prepare(ending=SUCCEEDED))
    assert statuses(receipts) == ["committed", "invalid", "committed"]


def test_a_fault_of_the_database_or_an_unknown_fact_is_not_the_commits(stack, puppet, user, neighbour, org):
    hit, newer, other = (puppet.begin(one.org, one.start("Hello.")) for one in (user, neighbour, neighbour))
    with stack.failing("run_events", org):
        receipts = puppet.send(hit.prepare(ending=SUCCEEDED), newer.prepare({}), other.prepare(ending=SUCCEEDED))
    assert statuses(receipts) == ["retry", "retry", "committed"]


def test_a_locked_run_is_offered_again(stack, puppet, user, org):
    run_id = user.start("Hello.")
    assert puppet.offers(org) == [run_id]
    with stack.locked("agent_runs WHERE org_id = $1", org):
        assert at_once(puppet.lease, org, run_id) is None
    assert until(lambda: puppet.offers(org)) == [run_id]
    assert puppet.lease(org, run_id)


@pytest.mark.parametrize("table", ["threads", "quotas"])
def test_a_creation_waits_for_its_lock_alone(stack, user, operator, neighbour, org, table):
    operator.put(f"/orgs/{org}/quota", {"max_queued": 10}).raise_for_status()
    user.start("Hello.", thread_id="shared")
    timeouts = stack.log("postgres").count("lock timeout")
    with ThreadPoolExecutor(1) as pool:
        with stack.locked(f"{table} WHERE org_id = $1", org):
            waiting = pool.submit(user.create, "Again.", thread_id="shared")
            until(lambda: stack.log("postgres").count("lock timeout") > timeouts)
            assert at_once(neighbour.create, "Hello.").status_code == 201
            assert not waiting.done()
        assert waiting.result().status_code == 201


def test_a_locked_run_with_many_expired_approvals_does_not_stop_the_sweep(stack, puppet, user, neighbour, org):
    def expired(caller, count):
        attempt = puppet.begin(caller.org, caller.start("Hello."))
        claims = [claim(str(n), needs_approval=True, approval_timeout_seconds=0.001) for n in range(count)]
        attempt.commit(claims=claims, ending=PAUSED)
        return attempt.fence.run_id

    held, other = expired(user, 120), expired(neighbour, 1)
    with stack.locked("agent_runs WHERE org_id = $1", org):
        at_once(puppet.sweep)
        assert neighbour.run(other)["status"] == "queued"
    puppet.sweep()
    assert user.run(held)["status"] == "queued"

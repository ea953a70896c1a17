"""What the ledger itself guarantees about effects, whatever a worker says."""

import pytest

from runstead.internal.v1.commit_pb2 import RECEIPT_STATUS_LEASE_LOST
from tests.ledger.puppet import PAUSED, SUCCEEDED, outcome, word


@pytest.fixture
def begin(puppet, user, org):
    return lambda: puppet.begin(org, user.start("hi"))


def exact(key, **more):
    """Options of a claim whose key looks the same as every other to format 1."""
    return {"key": "**********", "exact_key_digest": key.encode(), "exact_args_digest": b"args", **more}


def test_a_gap_in_the_commits_sends_the_run_back_to_the_queue(begin, puppet, user, admin, org):
    attempt = begin()
    run_id = attempt.fence.run_id
    attempt.prepare()  # the commit that a failover lost
    assert attempt.commit(ending=SUCCEEDED).status == RECEIPT_STATUS_LEASE_LOST

    assert user.event(run_id, "run.requeued").data["reason"] == "commits_lost"
    assert [one["outcome"] for one in admin.trace(run_id)["attempts"]] == ["released"]
    puppet.begin(org, run_id).commit(ending=SUCCEEDED)
    assert user.run(run_id)["status"] == "succeeded"


def test_a_business_key_has_one_idempotency_key_whichever_run_claims_it(begin, stack):
    first = begin()
    lost = first.claim(**exact("order"))
    stack.sql("DELETE FROM run_api.effects WHERE run_id = $1", first.fence.run_id)  # as a restore would
    again = begin().claim(call_id="another", **exact("order"))
    assert (word(again), again.idempotency_key) == ("go", lost.idempotency_key)


def test_a_key_that_was_given_up_gets_a_new_idempotency_key_each_time(begin):
    keys = set()
    for _ in range(3):
        attempt = begin()
        keys.add(attempt.claim(**exact("order")).idempotency_key)
        attempt.commit(outcome(refusal="declined"))
    assert len(keys) == 3


def test_orgs_share_no_idempotency_key(begin, puppet, stack):
    other = puppet.begin("other", stack.caller("other", "user").start("hi"))
    assert begin().claim(**exact("order")).idempotency_key != other.claim(**exact("order")).idempotency_key


def test_exact_digests_tell_apart_keys_that_look_alike(begin):
    assert [word(begin().claim(**exact(key))) for key in ("ann", "bob", "ann", "bob")] == ["go", "go", "wait", "wait"]


@pytest.mark.parametrize(
    ("first", "second"), [({"key": "**********"}, exact("a")), (exact("a"), {"key": "**********"})]
)
def test_workers_of_both_formats_meet_on_one_key(begin, first, second):
    attempt = begin()
    attempt.claim(**first)
    attempt.commit(outcome())
    assert word(begin().claim(**second)) == "recorded"


def test_a_person_decides_whether_a_secret_key_is_one_that_format_1_paid(begin, user):
    old = begin()
    old.claim(key="**********")
    old.commit(outcome())
    new = begin()
    assert word(new.claim(**exact("bob", key_digest_is_partial=True))) == "pause"
    new.commit(ending=PAUSED)
    assert [one["kind"] for one in user.pending(new.fence.run_id)] == ["unknown_effect"]


@pytest.mark.parametrize(("decision", "expected"), [("happened", ("recorded", '"paid"')), ("not_happened", ("go", ""))])
def test_a_person_decides_whether_a_call_repeats_another(begin, puppet, user, approver, org, decision, expected):
    attempt = begin()
    run_id = attempt.fence.run_id
    attempt.claim()
    assert word(attempt.claim(outcome(), call_id="second", may_repeat="call")) == "pause"
    attempt.commit(ending=PAUSED)
    [pending] = user.pending(run_id)
    assert "has not been sent" in pending["value"]
    approver.decide(run_id, pending, decision).raise_for_status()

    verdict = puppet.begin(org, run_id).claim(call_id="second")
    assert (word(verdict), verdict.result_json) == expected


def test_extending_a_try_moves_its_deadline_and_is_no_new_try(begin):
    attempt = begin()
    attempt.claim(timeout_seconds=1)
    verdict = attempt.claim(timeout_seconds=100, retry_after_try=1, extend_only=True)
    assert (word(verdict), verdict.tries, verdict.wait_seconds) == ("go", 1, 100)


@pytest.mark.parametrize(("needs_approval", "kind"), [(True, "approval"), (False, "unknown_effect")])
def test_a_run_does_not_succeed_with_an_open_question(begin, user, needs_approval, kind):
    attempt = begin()
    attempt.claim(needs_approval=needs_approval)
    attempt.commit(ending=SUCCEEDED)
    assert [one["kind"] for one in user.pending(attempt.fence.run_id)] == [kind]


@pytest.mark.parametrize(("decision", "error"), [("approve", "approved_call_not_made"), ("reject", None)])
def test_a_run_does_not_succeed_without_the_call_that_was_approved(begin, puppet, user, approver, org, decision, error):
    attempt = begin()
    run_id = attempt.fence.run_id
    attempt.claim(needs_approval=True)
    attempt.commit(ending=PAUSED)
    approver.decide(run_id, *user.pending(run_id), decision).raise_for_status()
    puppet.begin(org, run_id).commit(ending=SUCCEEDED)

    run = user.reach(run_id, "failed" if error else "succeeded")
    assert (run.get("error") or {}).get("code") == error

"""Seeded random histories of callers, workers and crashes, against the real run-api and database."""

import random
from collections import Counter

import pytest

from runstead.internal.v1 import commit_pb2
from tests.ledger.puppet import FAILED, PAUSED, RELEASED, SUCCEEDED, claim, manifest, outcome, word

ENDED = {"succeeded", "failed", "cancelled"}
NEXT = {
    None: {"queued"},
    "queued": {"running", "cancelled", "failed"},
    "running": {"waiting_for_user", "queued", *ENDED},
    "waiting_for_user": {"queued", "cancelled", "failed"},
}
STATUS_AFTER = {
    **dict.fromkeys(["run.created", "run.resumed", "run.requeued"], "queued"),
    "run.started": "running",
    "run.waiting": "waiting_for_user",
    **{f"run.{status}": status for status in ENDED},
}
KEYS = "abcdef"


class History:
    def __init__(self, seed, puppet, user, approver):
        self.random, self.puppet, self.user, self.approver = random.Random(seed), puppet, user, approver
        self.runs, self.live, self.stale = [], {}, []
        self.cancelled, self.approved = set(), set()
        self.may_have_paid = {}  # business key -> the (run, call) whose try nobody has ruled out
        self.seen = Counter()

    def step(self):
        moves = {self.create: 2, self.lease: 6, self.claim: 8, self.end: 4, self.decide: 4}
        moves |= {self.crash: 1, self.cancel: 1, self.haunt: 1}
        self.random.choices(list(moves), list(moves.values()))[0]()

    def some_run(self):
        return self.random.choice(self.runs[-6:]) if self.runs else self.create()

    def some_attempt(self):
        return self.random.choice(list(self.live.values())) if self.live else None

    def create(self):
        self.runs.append(self.user.start("Hello.", thread_id=self.random.choice(["t1", "t2", None, None])))
        return self.runs[-1]

    def lease(self):
        if attempt := self.puppet.lease(self.user.org, run_id := self.some_run()):
            assert run_id not in self.live and run_id not in self.cancelled
            attempt.commit(manifest(max_crashes=2))
            self.live[run_id] = attempt

    def claim(self):
        if not (attempt := self.some_attempt()):
            return
        run_id, key = attempt.fence.run_id, self.random.choice(KEYS)
        guarded = key in "ab"
        verdict = attempt.claim(call_id=key, key=key, cents=KEYS.index(key), needs_approval=guarded, timeout_seconds=0)
        self.seen[word(verdict)] += 1
        if word(verdict) != "go":
            return
        assert key not in self.may_have_paid and run_id not in self.cancelled
        assert not guarded or (run_id, key) in self.approved
        self.may_have_paid[key] = run_id
        how = self.random.choice(
            [{"result_json": "1"}, {"doubt": "timed out"}, {"refusal": "no"}, {"refusal": "no"}, None]
        )
        if how:
            attempt.commit(outcome(key, **how))
            attempt.repeat()
            if "refusal" in how:
                del self.may_have_paid[key]

    def end(self):
        if attempt := self.some_attempt():
            attempt.commit(ending=self.random.choice([SUCCEEDED, FAILED, PAUSED, PAUSED, PAUSED, RELEASED]))
            self.retire(attempt)

    def crash(self):
        if attempt := self.some_attempt():
            attempt.crash()
            self.retire(attempt)

    def retire(self, attempt):
        self.stale.append(self.live.pop(attempt.fence.run_id))

    def cancel(self):
        self.user.cancel(run_id := self.some_run())
        self.cancelled.add(run_id)

    def decide(self):
        if not (runs := self.approver.read("/runs", pending="true")["runs"]):
            return
        run = self.random.choice(runs)
        pending = self.random.choice(run["pending"])
        choices = (
            ["approve", "reject"] if pending["kind"] == "approval" else ["happened", "not_happened", "not_happened"]
        )
        decision, key = self.random.choice(choices), KEYS[pending["args"]["amount_cents"]]
        assert self.approver.decide(run["run_id"], pending, decision).status_code == 200
        self.seen[decision] += 1
        if decision == "approve":
            self.approved.add((run["run_id"], key))
        if decision == "not_happened":
            del self.may_have_paid[key]

    def haunt(self):
        if self.stale:
            ghost = self.random.choice(self.stale)
            assert ghost.commit(claims=[claim()], ending=SUCCEEDED).status == commit_pb2.RECEIPT_STATUS_LEASE_LOST


def check_ledgers(stack, org):
    runs = stack.sql(
        """
        SELECT status, thread_key, started_at, last_sequence, cancel_requested,
               ARRAY(SELECT type FROM run_api.run_events e WHERE e.run_id = r.run_id AND e.org_id = $1
                     ORDER BY sequence) AS types,
               EXISTS (SELECT FROM run_api.leases l WHERE l.run_id = r.run_id) AS leased,
               EXISTS (SELECT FROM run_api.run_queue q WHERE q.run_id = r.run_id) AS in_queue,
               EXISTS (SELECT FROM run_api.decisions d WHERE d.run_id = r.run_id AND closed_at IS NULL) AS asks,
               EXISTS (SELECT FROM run_api.effects f WHERE f.run_id = r.run_id AND status = 'in_flight') AS in_flight
        FROM run_api.agent_runs r JOIN run_api.run_counters USING (org_id, run_id) WHERE org_id = $1 ORDER BY run_id
        """,
        org,
    )
    busy_threads = set()
    for run in runs:
        status = None
        for type_ in run["types"]:
            assert status not in ENDED, "an event follows the final one"
            if type_ in STATUS_AFTER:
                assert STATUS_AFTER[type_] in NEXT[status]
                status = STATUS_AFTER[type_]
        assert (status, len(run["types"])) == (run["status"], run["last_sequence"])
        assert run["leased"] == (status == "running")
        assert run["in_queue"] == (status == "queued" and run["thread_key"] not in busy_threads)
        assert run["asks"] or status != "waiting_for_user"
        assert not (run["in_flight"] and status in ENDED)
        assert not (run["started_at"] and run["thread_key"] in busy_threads)
        if status not in ENDED:
            busy_threads.add(run["thread_key"])


@pytest.mark.parametrize("seed", range(4))
def test_any_history_keeps_the_ledgers_in_agreement_and_pays_each_key_once(stack, puppet, user, approver, org, seed):
    history = History(seed, puppet, user, approver)
    for _ in range(10):
        for _ in range(25):
            history.step()
        for attempt in history.live.values():
            assert puppet.renew(attempt.fence)
        check_ledgers(stack, org)
    assert history.seen["go"] and history.seen["pause"]

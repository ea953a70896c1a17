"""Generated orders of pauses, signals, deadlines, cancels and crashes, each compared with a model after every move."""

import os
import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from runstead.internal.v1.commit_pb2 import RECEIPT_STATUS_COMMITTED
from runstead.v1.run_pb2 import WAIT_KIND_SIGNAL, WAIT_KIND_TIMER, WaitOutcome
from tests.ledger.puppet import manifest
from tests.waits.steps import post_signal

NAMES = ("a", "b")


@dataclass
class Wait:
    key: str
    name: str | None  # None for a timer
    is_open: bool = False
    is_due: bool = False
    outcome: tuple | None = None
    age: int = 0


@dataclass
class Run:
    run_id: str
    state: str = "ready"  # or running, parked, cancelled
    is_cancelling: bool = False
    attempt: object = None
    waits: list = field(default_factory=list)


class Trial:
    def __init__(self, stack, puppet, admin, seed):
        self.stack, self.puppet, self.admin, self.dice = stack, puppet, admin, random.Random(seed)
        self.runs, self.kept, self.sent, self.clock = [], [], [], 0
        self.outcomes = Counter()

    def play(self, moves):
        for _ in range(moves):
            self.clock += 1
            self.puppet.renew(*(run.attempt.fence for run in self.runs if run.state == "running"))
            live = [run for run in self.runs if run.state != "cancelled"]
            if len(live) < 3:
                self.runs.append(Run(self.admin.start("Hello.")))
                continue
            run = self.dice.choice(live)
            own = [self.pause] * 6 + [self.crash] if run.state == "running" else [self.lease] * 7
            self.dice.choice(
                [*own, *own, *[self.send] * 5, self.repeat, *[self.pass_time, self.sweep] * 3, self.cancel]
            )(run)
            self.compare()

    def compare(self):
        shown = {run["run_id"]: run for run in self.admin.read("/runs")["runs"]}
        queue = {
            row[0]
            for row in self.stack.sql("SELECT run_id::text FROM run_api.run_queue WHERE org_id = $1", self.admin.org)
        }
        assert queue == {run.run_id for run in self.runs if run.state == "ready"}
        for run in self.runs:
            assert shown[run.run_id]["status"] == {"ready": "queued", "parked": "queued"}.get(run.state, run.state)
            assert Counter(one["name"] for one in shown[run.run_id]["waits"]) == Counter(
                one.name for one in run.waits if one.is_open
            )
        assert [one["name"] for one in self.admin.read("/signals", status="kept")["signals"]][::-1] == [
            name for name, _ in self.kept
        ]

    def lease(self, run):
        attempt = self.puppet.lease(self.admin.org, run.run_id)
        assert (attempt is not None) == (run.state == "ready")
        if attempt:
            told = {one.key: (WaitOutcome.Name(one.outcome), one.value_json) for one in attempt.lease.ended_waits}
            assert told == {wait.key: wait.outcome for wait in run.waits if wait.outcome}
            attempt.commit(manifest(max_crashes=100))
            run.state, run.attempt = "running", attempt

    def pause(self, run):
        """The graph stops at most of the waits that it does not know to be over, and at a new one."""
        known = {one.key for one in run.attempt.lease.ended_waits}
        named = [wait for wait in run.waits if wait.key not in known and self.dice.random() < 0.8]
        if not named or self.dice.random() < 0.5:
            run.waits.append(Wait(str(self.clock), self.dice.choice([*NAMES, *NAMES, None]), age=self.clock))
            named.append(run.waits[-1])
        waits = [
            {
                "key": one.key,
                "kind": WAIT_KIND_SIGNAL if one.name else WAIT_KIND_TIMER,
                "name": one.name,
                "due_in_seconds": 3600,
            }
            for one in named
        ]
        assert run.attempt.commit(ending={"paused": {"waits": waits}}).status == RECEIPT_STATUS_COMMITTED
        assert run.attempt.repeat().status == RECEIPT_STATUS_COMMITTED
        if run.is_cancelling:
            return self.end(run)
        for wait in run.waits:
            wait.is_open = wait in named and not wait.outcome
            if wait.is_open and (early := next((one for one in self.kept if one[0] == wait.name), None)):
                self.kept.remove(early)
                self.settle(run, wait, "RECEIVED", early[1])
            elif wait.is_open and wait.is_due:
                self.time_out(run, wait)
        run.state = "ready" if any(wait.outcome for wait in named) else "parked"
        return None

    def crash(self, run):
        run.attempt.crash()
        if run.is_cancelling:
            self.end(run)
        else:
            run.state = "ready"
        self.sweep(run)

    def send(self, _):
        name, value = self.dice.choice(NAMES), str(self.clock)
        assert post_signal(self.admin, name, self.clock, key=value).status_code == 201
        self.sent.append((name, self.clock, value))
        takers = [
            (run, wait)
            for run, wait in self.open_waits()
            if wait.name == name and not (wait.is_due or run.is_cancelling)
        ]
        if takers:
            self.settle(*min(takers, key=lambda taker: taker[1].age), "RECEIVED", value)
        else:
            self.kept.append((name, value))

    def repeat(self, _):
        if self.sent:
            assert post_signal(self.admin, *self.dice.choice(self.sent)).status_code == 200

    def pass_time(self, run):
        """A deadline passes, but no sweep has seen that yet."""
        if run.waits:
            wait = self.dice.choice(run.waits[-2:])
            statement = (
                "UPDATE run_api.decisions SET expires_at = now() WHERE org_id = $1 AND run_id = $2 AND subject = $3"
            )
            self.stack.sql(statement, self.admin.org, run.run_id, wait.key)
            wait.is_due = True

    def sweep(self, _):
        self.puppet.sweep()
        for run, wait in self.open_waits():
            if wait.is_due:
                self.time_out(run, wait)

    def cancel(self, run):
        self.admin.cancel(run.run_id)
        if run.state == "running":
            run.is_cancelling = True
        else:
            self.end(run)

    def open_waits(self):
        return [(run, wait) for run in self.runs for wait in run.waits if wait.is_open]

    def time_out(self, run, wait):
        self.settle(run, wait, "TIMED_OUT" if wait.name else "ELAPSED", "")

    def settle(self, run, wait, outcome, value):
        wait.is_open, wait.outcome = False, (f"WAIT_OUTCOME_{outcome}", value)
        self.outcomes[outcome] += 1
        if run.state == "parked":
            run.state = "ready"

    def end(self, run):
        run.state = "cancelled"
        for wait in run.waits:
            wait.is_open = False


@pytest.mark.parametrize("seed", range(int(os.environ.get("WAIT_SEEDS", 2))))
def test_the_ledger_follows_the_model(stack, puppet, admin, seed):
    trial = Trial(stack, puppet, admin, seed)
    trial.play(100)
    assert trial.outcomes["RECEIVED"] and trial.outcomes["TIMED_OUT"] + trial.outcomes["ELAPSED"]

"""Generated graphs that wait, ask and pay, while the services are killed. `WAIT_SEEDS=n` runs more of them."""

import os
import random

import httpx
import pytest

from tests.harness import fresh, until
from tests.waits.steps import SHAPES, got, post_signal

RUNS = 12


@pytest.fixture(scope="module")
def stack(private_stack):
    with private_stack(fragments=["base", "waits"], lease_seconds=3) as own:
        yield own


class Script:
    """Generates steps, and keeps what each must return, which signals to send, and what must be paid."""

    def __init__(self, dice):
        self.dice, self.unsent, self.owed = dice, [], {}

    def run(self):
        branches = [self.branch() for _ in range(self.dice.randint(1, 3))]
        return [branch for branch, _ in branches], [results for _, results in branches]

    def branch(self):
        name, order = fresh("signal"), fresh("order")
        # LangGraph asks a retried node's questions again, so a branch either asks or fails.
        kinds = [
            self.signal,
            self.signal,
            self.timeout,
            self.sleep,
            self.pay,
            self.changed,
            self.dice.choice([self.ask, self.fail]),
        ]
        steps, results = zip(
            *(kind(name, order) for kind in self.dice.choices(kinds, k=self.dice.randint(1, 4))), strict=True
        )
        return {"shape": self.dice.choice(SHAPES), "steps": steps}, list(results)

    def signal(self, name, _):
        self.unsent.append((name, value := fresh("value")))
        return ["signal", name], value

    def timeout(self, *_):
        return ["signal", "never", self.dice.uniform(0, 0.5)], "timed out"

    def sleep(self, *_):
        return ["sleep", self.dice.uniform(0, 0.5)], None

    def ask(self, *_):
        return ["ask", question := fresh("question")], question.upper()

    def fail(self, *_):
        return ["fail", fresh("once")], None

    def pay(self, _, order):
        self.owed.setdefault(order, []).append(5)
        return ["tip", order, 5], "paid 5"

    def changed(self, _, order):
        return ["tip", order, 90_000], self.pay(_, order)[1]

    def next_signal(self):
        """Any name's, but those of one name in their order."""
        name, _ = self.dice.choice(self.unsent)
        return next(one for one in self.unsent if one[0] == name)


@pytest.mark.parametrize("seed", range(int(os.environ.get("WAIT_SEEDS", 1))))
def test_every_wait_gets_its_own_outcome_and_every_payment_is_made_once(stack, user, approver, admin, payments, seed):
    script = Script(dice := random.Random(seed))
    programs = [script.run() for _ in range(RUNS)]
    expected = {user.start({"branches": branches}, "waits-program"): results for branches, results in programs}
    signals, victims = len(script.unsent), ["worker", "run-api", "dispatcher"]
    dice.shuffle(victims)

    def take_a_turn():
        if script.unsent:
            name, value = signal = script.next_signal()
            post_signal(admin, name, value, key=value).raise_for_status()
            if dice.random() < 0.7:  # or else it is sent again
                script.unsent.remove(signal)
        runs = admin.get("/runs").raise_for_status().json()["runs"]
        for run_id, one in [(run["run_id"], one) for run in runs for one in run["pending"] if dice.random() < 0.5]:
            if one["kind"] == "input":
                user.decide(run_id, one, "answer", value=one["value"].upper()).raise_for_status()
            else:
                approver.decide(run_id, one, "approve", args=one["args"] | {"cents": 5}).raise_for_status()
        if victims and dice.random() < 0.2:
            stack.restart(victims.pop())
        return all(run["finished_at"] for run in runs)

    def through_outages():
        try:
            return take_a_turn()
        except httpx.HTTPStatusError as error:
            assert error.response.status_code == 503, error.response.text
            return False

    until(through_outages, 150)
    assert {run_id: got(user, run_id) for run_id in expected} == expected
    assert {order: payments.paid(order) for order in script.owed} == script.owed
    assert [one["status"] for one in admin.read("/signals", page_size=200)["signals"]] == ["delivered"] * signals
    assert len(victims) < 3

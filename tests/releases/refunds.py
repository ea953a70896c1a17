"""The states in which one version leaves a refund for another, and what must come of each."""

import itertools
from dataclasses import dataclass

from tests.harness import call, fresh, receipt, until
from tests.releases.programs.references import REFERENCES
from tests.releases.versions import NESTINGS

ANSWER = "Go on."


@dataclass(frozen=True)
class Case:
    """`left` is where the run stands when its worker is killed:

    approval    it waits for an approval
    approved    likewise, and the approval is granted while no worker runs
    question    it waits at an `interrupt()`
    answered    likewise, and the answer is given while no worker runs
    paying      the provider has paid, and has not replied yet
    unknown     the provider has paid and replied with an error, so the run waits for a person
    confirmed   likewise, and a person says that it happened while no worker runs
    cleared     the provider has not paid, and a person says so while no worker runs
    finished    it has succeeded
    """

    left: str
    agent: str = "node"
    steps: str = "pay"
    receiver: str = "blind"
    keyed: bool = False
    reference: str = "text"
    settled: int = 0
    """How many questions are settled before the one that it is left at."""

    def __str__(self):
        key = "keyed" if self.keyed else "keyless"
        parts = (self.left, self.agent, self.steps.replace(" ", "+"), self.receiver, key, self.reference)
        return "-".join(parts) + (f"-after-{self.settled}" if self.settled else "")

    @property
    def all_steps(self):
        return self.steps.split() * (2 if self.agent in ("loop", "fan-out") else 1)

    @property
    def amount_cents(self):
        return 50_000 if self.left in ("approval", "approved") else 500

    @property
    def payments(self):
        return [self.amount_cents] * (1 if self.keyed else self.all_steps.count("pay"))

    @property
    def questions(self):
        """The kinds of all that people are asked in the run's whole life, sorted."""
        approvals = len(self.payments) if self.left in ("approval", "approved") else 0
        in_doubt = self.left in ("unknown", "confirmed", "cleared") or (self.left, self.receiver) == ("paying", "blind")
        return ["approval"] * approvals + ["input"] * self.all_steps.count("ask") + ["unknown_effect"] * in_doubt


def _cases():
    for agent, keyed in itertools.product(NESTINGS, (False, True)):
        yield Case("approval", agent, keyed=keyed)
        yield Case("approved", agent, keyed=keyed)
        yield Case("question", agent, "pay ask", keyed=keyed)
        yield Case("paying", agent, receiver="idempotent", keyed=keyed)

    # Equal payments that are meant: one is made before the hand-over, and one after it.
    for agent in NESTINGS:
        yield Case("question", agent, "pay ask pay")
        yield Case("approved", agent, "pay pay", settled=1)
        yield Case("paying", agent, "pay pay", "idempotent")
    yield Case("answered", "node", "pay ask pay")
    yield Case("question", "loop", "ask pay", settled=1)
    yield Case("question", "loop", "ask pay", "idempotent", settled=1)
    yield Case("question", "loop", "pay ask")
    yield Case("question", "loop", "pay ask", settled=1)
    yield Case("approval", "loop", settled=1)
    yield Case("approved", "loop", settled=1)
    yield Case("approved", "fan-out")
    yield Case("question", "fan-out", "pay ask")

    for keyed in (False, True):
        yield Case("paying", receiver="blind", keyed=keyed)
        yield Case("paying", receiver="reconciled", keyed=keyed)
        for left, receiver in itertools.product(("unknown", "confirmed", "cleared"), ("blind", "idempotent")):
            yield Case(left, receiver=receiver, keyed=keyed)

    for reference in REFERENCES:
        yield Case("finished", keyed=True, reference=reference)
        yield Case("approved", keyed=True, reference=reference)
        yield Case("question", steps="pay ask", reference=reference)
        yield Case("paying", receiver="idempotent", keyed=True, reference=reference)

    # A declared agent, whose model calls the tool.
    for left in ("approval", "approved", "paying", "finished"):
        yield Case(left, "support", receiver="idempotent", keyed=True)
    yield Case("paying", "support")


# The old version cannot take the answer to an `interrupt()` that is itself inside a subgraph which saves nothing.
CASES = [case for case in dict.fromkeys(_cases()) if not (case.agent == "unsaved-subgraph" and "ask" in case.steps)]


class Refund:
    """One case's run, with the people around it."""

    def __init__(self, case, user, approver, model, payments):
        self.case = case
        self.order = fresh("order")
        self._user, self._approver, self._model, self._payments = user, approver, model, payments

        tries = 4 if case.receiver == "idempotent" else 1
        if case.left in ("unknown", "confirmed", "cleared"):
            payments.fail(self.order, *[500] * tries, paid=case.left != "cleared")
        self._reply = payments.hold_reply(self.order) if case.left == "paying" else None

    def start(self):
        self.run_id = self.start_another()

    def start_another(self, amount_cents=None):
        """A run that asks for the same refund."""
        case, arguments = self.case, {"order_id": self.order, "amount_cents": amount_cents or self.case.amount_cents}
        if case.agent == "support":
            tool = "refund_order" if case.keyed else "refund_blind"
            return self._user.start(self._model.script(call(tool, **arguments), "Done."))
        tool = {"receiver": case.receiver, "keyed": case.keyed, "reference": case.reference}
        return self._user.start({**arguments, "tool": tool, "steps": case.steps.split()}, case.agent)

    def wait_until_left(self):
        for _ in range(self.case.settled):
            self._settle(self._user.pending(self.run_id, 60))
        if self._reply:
            self._reply.wait_reached(60)
        else:
            self._user.reach(self.run_id, "succeeded" if self.case.left == "finished" else "waiting_for_user", 60)

    def act_while_no_worker_runs(self):
        if self._reply:
            self._reply.release()
        if self.case.left in ("approved", "answered", "confirmed", "cleared"):
            self._settle(self._user.run(self.run_id)["pending"])

    def finish(self, run_id=None):
        """Settles whatever the run asks, truthfully, and returns it once it has ended."""
        run_id, pauses = run_id or self.run_id, itertools.count(1)

        def ended():
            run = self._user.read(f"/runs/{run_id}", wait=5)
            if run["status"] == "waiting_for_user":
                assert next(pauses) < 10, f"it keeps asking: {run['pending']}"
                self._settle(run["pending"], run_id)
            return run["finished_at"] and run

        return until(ended, 60)

    def _settle(self, questions, run_id=None):
        for question in questions:
            if question["kind"] == "input":
                person, decision, value = self._user, "answer", ANSWER
            elif question["kind"] == "approval":
                person, decision, value = self._approver, "approve", None
            elif self._payments.paid(self.order):
                person, decision, value = self._approver, "happened", receipt(self.order, self.case.amount_cents)
            else:
                person, decision, value = self._approver, "not_happened", None
            person.decide(run_id or self.run_id, question, decision, value=value).raise_for_status()

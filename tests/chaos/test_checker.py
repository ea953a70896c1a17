"""Each rule of the checker notices evidence that has been tampered with."""

from collections import Counter
from dataclasses import replace

import pytest

from runstead._local.chaos import people
from runstead._local.chaos.checker import RULES, check
from runstead._local.chaos.evidence import Attempt, Effect, Evidence, Ledger
from runstead._local.chaos.faults import Strike
from runstead._local.chaos.scenario import Fault, Misdeed, Ticket
from runstead._local.chaos.timing import takeover_seconds
from runstead._local.generated.model import Payment
from runstead._local.generated.provider import Account, Call
from runstead._local.generated.trial import Outcome
from runstead._local.standins.payments import Refund

TWICE, BOOKS, LOST, EVENTS, STALE, AUDIT, PROGRESS, *_ = RULES
STORY = "run.created run.started run.waiting run.resumed run.started step.started step.completed run.succeeded"


def approved_refund(story=STORY):
    events = list(enumerate(story.split(), 1))
    ticket = Ticket("ticket", 0, "north", "refund_blind", "order", 25_000, follow_events=True)
    ledger = Ledger(
        "ticket",
        "succeeded",
        events=events,
        event_times=[sequence for sequence, _ in events],
        effects=[Effect("order", "succeeded", 1)],
        decisions={"question": "approve"},
        audited=Counter(["approval.granted", "effect.succeeded"]),
    )
    testimony = people.Testimony(ticket, "run", list(events), {"question": "approve"}, sent_at=0, closed_at=100)
    return Evidence([testimony], {"order": [Refund("order", 25_000)]}, {"run": ledger}, {"north": True}, [], 1)


def broken_rules(evidence):
    return {rule for rule, violations in check(evidence).items() if violations}


def pause(evidence, before, seconds):
    """Put off an event and all later ones."""
    ledger = evidence.ledgers["run"]
    first = [kind for _, kind in ledger.events].index(before)
    ledger.event_times[first:] = [at + seconds for at in ledger.event_times[first:]]


def strike(action, kind, began_at, ended_at, pid=1):
    return Strike(Fault(0, action, kind, 0), pid, began_at, ended_at)


def test_sound_evidence_breaks_no_rule():
    assert broken_rules(approved_refund()) == set()


TAMPERING = {
    "a second payment": (TWICE, lambda e: e.books["order"].append(Refund("order", 25_000))),
    "no payment": (BOOKS, lambda e: e.books.clear()),
    "another amount": (BOOKS, lambda e: e.books.update(order=[Refund("order", 25)])),
    "an unrecorded payment": (BOOKS, lambda e: e.ledgers["run"].effects.clear()),
    "no approval": (BOOKS, lambda e: e.testimonies[0].decisions.clear()),
    "a lost run": (LOST, lambda e: e.ledgers.clear()),
    "two runs for a ticket": (LOST, lambda e: e.ledgers.update(twin=Ledger("ticket", "queued"))),
    "a stuck run": (LOST, lambda e: setattr(e.ledgers["run"], "status", "running")),
    "an open effect": (LOST, lambda e: e.ledgers["run"].effects.append(Effect("order", "in_flight", 1))),
    "a gap": (EVENTS, lambda e: (e.ledgers["run"].events.pop(5), e.testimonies[0].events.pop(5))),
    "an event that was not sent": (EVENTS, lambda e: e.testimonies[0].events.pop(5)),
    "another status": (EVENTS, lambda e: setattr(e.ledgers["run"], "status", "cancelled")),
    "a lost entry": (AUDIT, lambda e: e.ledgers["run"].audited.pop("effect.succeeded")),
    "a doubled entry": (AUDIT, lambda e: e.ledgers["run"].audited.update(["approval.granted"])),
    "a lost decision": (AUDIT, lambda e: e.testimonies[0].decisions.update(other="approve")),
    "a broken chain": (AUDIT, lambda e: e.chain_is_valid.update(north=False)),
    "a run that is long refused": (PROGRESS, lambda e: pause(e, "run.created", 31)),
    "a run that is long queued": (PROGRESS, lambda e: pause(e, "run.started", 31)),
    "a step that is long unrecorded": (PROGRESS, lambda e: pause(e, "step.completed", 31)),
    "a ticket that is never accepted": (PROGRESS, lambda e: setattr(e.testimonies[0], "run_id", None)),
}


@pytest.mark.parametrize(("rule", "tamper"), TAMPERING.values(), ids=TAMPERING)
def test_tampering_is_noticed(rule, tamper):
    evidence = approved_refund()
    tamper(evidence)

    assert rule in broken_rules(evidence)


@pytest.mark.parametrize(
    ("rule", "story"),
    [
        (EVENTS, "run.created run.started run.succeeded run.succeeded"),
        (STALE, "run.created run.started run.requeued step.started run.started run.succeeded"),
        (STALE, "run.created run.started step.started run.requeued run.started step.completed run.succeeded"),
    ],
)
def test_an_impossible_story_is_noticed(rule, story):
    assert broken_rules(approved_refund(story)) == {rule}


@pytest.mark.parametrize(
    ("paid", "recorded", "rules"), [(2, 2, set()), (3, 3, {TWICE}), (1, 1, {BOOKS}), (2, 1, {BOOKS}), (2, 3, {BOOKS})]
)
def test_a_generated_graph_is_held_to_its_model_and_its_ledger(paid, recorded, rules):
    pays_twice = {"kind": "repeat", "times": 2, "body": [{"kind": "pay", "tool": "plain", "cents": 500}]}
    evidence = approved_refund()
    evidence.books.clear()
    evidence.testimonies[0].graph = Outcome(pays_twice, None, Account([(Call("1", Payment("plain", 500)), "")] * paid))
    evidence.ledgers["run"].effects *= recorded
    evidence.ledgers["run"].audited["effect.succeeded"] = recorded

    assert broken_rules(evidence) == rules


@pytest.mark.parametrize(
    ("strikes", "rules"),
    [
        ([strike("kill", "postgres", 10, 20), strike("freeze", "nats", 20, 25)], set()),
        ([strike("kill", "postgres", 10, 18), strike("freeze", "nats", 10, 18)], {PROGRESS}),
        ([strike("kill", "postgres", 60, 90)], {PROGRESS}),
        ([strike("freeze", "worker", 10, 40)], {PROGRESS}),
    ],
)
def test_only_the_time_in_which_a_store_was_struck_excuses_a_stall(strikes, rules):
    evidence = approved_refund()
    pause(evidence, "step.completed", 40)
    evidence.strikes = strikes

    assert broken_rules(evidence) == rules


def test_waiting_for_a_person_is_no_stall():
    evidence = approved_refund()
    pause(evidence, "run.resumed", 60)

    assert broken_rules(evidence) == set()


@pytest.mark.parametrize(("misdeed", "rules"), [(None, set()), (Misdeed("lock", 1, 45), {PROGRESS})])
def test_work_on_another_run_is_progress_unless_that_run_is_a_misdeed(misdeed, rules):
    evidence = approved_refund()
    pause(evidence, "step.completed", 40)
    ticket = Ticket("other", 0, "north", "", "other", 0, approve=False, misdeed=misdeed)
    events = list(enumerate(["run.created", "run.started", "step.started", "run.succeeded"], 1))
    evidence.testimonies.append(people.Testimony(ticket, "other", sent_at=20))
    evidence.ledgers["other"] = Ledger("other", "succeeded", events=events, event_times=[21, 22, 23, 24])

    assert broken_rules(evidence) == rules


def test_a_takeover_is_timed_from_the_kill_to_the_next_attempt():
    evidence = approved_refund()
    paused = Attempt(worker_pid=7, started_at=1, ended_at=2, outcome="paused")
    evidence.ledgers["run"].attempts = [
        paused,
        replace(paused, started_at=9, ended_at=11, outcome="crashed"),
        Attempt(8, 11.5, 24, "crashed"),
        Attempt(9, 25, 26, "succeeded"),
    ]
    evidence.strikes = [
        strike("kill", "worker", 10, 13, pid=7),
        strike("kill", "worker", 20, 23, pid=8),
        strike("freeze", "run-api", 21, 24),
    ]

    assert (takeover_seconds(evidence), takeover_seconds(evidence, lone=True)) == ([1.5, 5], [1.5])

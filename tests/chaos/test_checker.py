"""Each rule of the checker notices evidence that has been tampered with."""

from collections import Counter

import pytest

from runstead._local.chaos import people
from runstead._local.chaos.checker import RULES, check
from runstead._local.chaos.evidence import Effect, Evidence, Ledger
from runstead._local.chaos.scenario import Ticket
from runstead._local.generated.model import Payment
from runstead._local.generated.provider import Account, Call
from runstead._local.generated.trial import Outcome
from runstead._local.standins.payments import Refund

TWICE, BOOKS, LOST, EVENTS, STALE, AUDIT = RULES
STORY = "run.created run.started run.waiting run.resumed run.started step.started step.completed run.succeeded"


def approved_refund(story=STORY):
    events = list(enumerate(story.split(), 1))
    ticket = Ticket("ticket", 0, "north", "refund_blind", "order", 25_000, follow_events=True)
    ledger = Ledger(
        "ticket",
        "succeeded",
        events=events,
        effects=[Effect("order", "succeeded", 1)],
        decisions={"question": "approve"},
        audited=Counter(["approval.granted", "effect.succeeded"]),
    )
    testimony = people.Testimony(ticket, "run", list(events), {"question": "approve"})
    return Evidence([testimony], {"order": [Refund("order", 25_000)]}, {"run": ledger}, {"north": True}, [], 1)


def broken_rules(evidence):
    return {rule for rule, violations in check(evidence).items() if violations}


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

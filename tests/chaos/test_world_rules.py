"""The rules about waits, schedules and webhooks notice evidence that has been tampered with."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from runstead._local.chaos import people
from runstead._local.chaos.checker import RULES, check
from runstead._local.chaos.evidence import Evidence, Ledger, Wait
from runstead._local.chaos.scenario import Return, Ticket
from runstead._local.standins.receiver import Received

*_, PROGRESS, WAITS, FIRINGS, WEBHOOKS = RULES
SECRET = "whsec_" + "A" * 32
# It starts a second late, sleeps for 40 s, and gets its signal with 3 s to spare.
RETURN = """
    0 run.created  1 wait.ended  2 run.started  3 run.requeued  43 wait.ended  44 run.started  45 run.requeued
    47 wait.ended  48 run.started  49 run.succeeded
"""


def ledger(key, story, **facts):
    words = story.split()
    events, times = list(enumerate(words[1::2], 1)), list(map(float, words[::2]))
    return Ledger(key, "succeeded", org_id="north", events=events, event_times=times, **facts)


def scheduled(due_at, made_at):
    key = f"schedule/report/{datetime.fromtimestamp(due_at, UTC).isoformat()}/random"
    return ledger(key, f"{made_at} run.created {made_at} run.started {made_at} run.succeeded", audited_firings=1)


def webhook(run_id, sequence, delivery_id=None, secret=SECRET, **more):
    body = {"type": "run.succeeded", "data": {"run_id": run_id, "sequence": sequence, **more}}
    delivery_id, sent = delivery_id or f"id-{run_id}", json.dumps(body)
    signature = Webhook(secret).sign(delivery_id, datetime.fromtimestamp(60, UTC), sent)
    headers = {"webhook-id": delivery_id, "webhook-timestamp": "60", "webhook-signature": signature}
    return Received("/north", headers, sent.encode(), body)


def sound_evidence():
    """The second firing is held up by an outage, and stands for three times. One webhook arrives twice."""
    ticket = Ticket("ticket", 0, "north", "", "order", 0, approve=False, parcel=Return(1, 40, 5, 47))
    waits = [
        Wait("timer", 0, 1, 1, "elapsed"),
        Wait("timer", 3, 43, 43, "elapsed"),
        Wait("signal", 45, 50, 47, "received"),
    ]
    ledgers = {
        "run": ledger("ticket", RETURN, reply="parcel of ticket", waits=waits, signals=["delivered"]),
        "first": scheduled(3, 3.1),
        "second": scheduled(6, 13),
        "third": scheduled(15, 15.1),
    }
    ledgers["run"].audited["signal.delivered"] = 1
    webhooks = [webhook(run_id, len(ledgers[run_id].events)) for run_id in (*ledgers, "run")]
    testimony = people.Testimony(ticket, "run", sent_at=0, closed_at=49, signalled_at=47)
    return Evidence([testimony], {}, ledgers, {}, [], 1, [people.StandingOrders("north", SECRET, 1, 17)], webhooks)


def broken_rules(evidence):
    return {rule for rule, violations in check(evidence).items() if violations}


def change_wait(evidence, place, **changes):
    waits = evidence.ledgers["run"].waits
    waits[place] = replace(waits[place], **changes)


def time_out(evidence):
    change_wait(evidence, 2, outcome="timed_out", closed_at=50)
    evidence.ledgers["run"].signals, evidence.ledgers["run"].reply = ["kept"], "no parcel"
    evidence.ledgers["run"].audited.clear()


def test_sound_evidence_breaks_no_rule_and_a_sleep_is_no_stall():
    assert broken_rules(sound_evidence()) == set()


def test_a_signal_that_comes_too_late_is_kept():
    evidence = sound_evidence()
    time_out(evidence)
    evidence.testimonies[0].signalled_at = 51

    assert broken_rules(evidence) == set()


TAMPERING = {
    "a start before its time": (WAITS, lambda e: setattr(e.testimonies[0], "sent_at", 1.5)),
    "a timer that ends early": (WAITS, lambda e: change_wait(e, 1, closed_at=42)),
    "a timer that is set too short": (WAITS, lambda e: change_wait(e, 1, due_at=41)),
    "a sleep that is made twice": (WAITS, lambda e: e.ledgers["run"].waits.insert(2, Wait("timer", 44, 84, 45, None))),
    "a wait that outlives its run": (WAITS, lambda e: change_wait(e, 2, closed_at=None)),
    "a wait that ends twice": (WAITS, lambda e: e.ledgers["run"].events.__setitem__(6, (7, "wait.ended"))),
    "a lost signal": (WAITS, lambda e: e.ledgers["run"].signals.clear()),
    "a repeat that becomes a second signal": (WAITS, lambda e: e.ledgers["run"].signals.append("kept")),
    "a signal that is received and still kept": (WAITS, lambda e: setattr(e.ledgers["run"], "signals", ["kept"])),
    "a time-out in spite of a signal": (WAITS, time_out),
    "a signal that the graph never saw": (WAITS, lambda e: setattr(e.ledgers["run"], "reply", "no parcel")),
    "a timer that is long overdue": (PROGRESS, lambda e: change_wait(e, 1, due_at=5)),
    "two runs for one time": (FIRINGS, lambda e: e.ledgers.update(twin=scheduled(3, 3.2))),
    "a lost first firing": (FIRINGS, lambda e: e.ledgers.pop("first")),
    "a lost firing": (FIRINGS, lambda e: e.ledgers.pop("second")),
    "a schedule that has stopped": (FIRINGS, lambda e: e.ledgers.pop("third")),
    "an early firing": (FIRINGS, lambda e: e.ledgers.update(third=scheduled(15, 14.9))),
    "a firing at another time": (FIRINGS, lambda e: e.ledgers.update(third=scheduled(14, 15))),
    "a scheduled run that is stuck": (FIRINGS, lambda e: setattr(e.ledgers["third"], "status", "queued")),
    "a firing that is not audited": (FIRINGS, lambda e: setattr(e.ledgers["third"], "audited_firings", 0)),
    "a firing with no run": (FIRINGS, lambda e: e.ledgers.update(gone=Ledger("", "missing", audited_firings=1))),
    "a lost webhook": (WEBHOOKS, lambda e: e.webhooks.pop(1)),
    "a webhook of something that did not happen": (WEBHOOKS, lambda e: e.webhooks.append(webhook("other", 3))),
    "a webhook of another org's run": (WEBHOOKS, lambda e: setattr(e.ledgers["run"], "org_id", "south")),
    "a repeat under a new id": (WEBHOOKS, lambda e: e.webhooks.append(webhook("first", 3, "new"))),
    "a repeat with another body": (WEBHOOKS, lambda e: e.webhooks.append(webhook("first", 3, more=1))),
    "one id for two events": (WEBHOOKS, lambda e: e.webhooks.__setitem__(1, webhook("first", 3, "id-run"))),
    "a wrong signature": (WEBHOOKS, lambda e: e.webhooks.append(webhook("first", 3, secret="whsec_" + "B" * 32))),
}


@pytest.mark.parametrize(("rule", "tamper"), TAMPERING.values(), ids=TAMPERING)
def test_tampering_is_noticed(rule, tamper):
    evidence = sound_evidence()
    tamper(evidence)

    assert rule in broken_rules(evidence)

"""What the times in the evidence show: how long orgs stalled, and how long takeovers took."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from runstead._local.chaos.evidence import Evidence
from runstead._local.chaos.faults import Strike

_WORK = ("step.", "model.", "tool.started")
# Whether a run is owed work after each of these events.
_IS_OWED_WORK = {
    "run.resumed": True,
    **dict.fromkeys(("run.waiting", "run.succeeded", "run.failed", "run.cancelled"), False),
}
_LONE_SECONDS = 2


class Stall(NamedTuple):
    seconds: float
    org_id: str
    began_at: float


def stalls(evidence: Evidence) -> Iterator[Stall]:
    """The stretches in which a well-behaved org was owed work, and no worker recorded any for it.

    The time in which PostgreSQL or a NATS server was itself struck is not counted.
    """
    outages = _merged(strike for strike in evidence.strikes if strike.fault.kind in ("postgres", "nats"))
    for org_id, moments in _moments_by_org(evidence).items():
        owed, since = 0, 0.0
        for at, change, is_work in sorted(moments):
            if owed and (is_work or owed + change == 0):
                excused = sum(min(at, end) - max(since, start) for start, end in outages if start < at and since < end)
                yield Stall(at - since - excused, org_id, since)
            if is_work or not owed:
                since = at
            owed += change


def _moments_by_org(evidence: Evidence) -> dict[str, list[tuple[float, int, bool]]]:
    """Each has a time, the change in the number of tickets that are owed work, and whether work was recorded."""
    moments: defaultdict[str, list[tuple[float, int, bool]]] = defaultdict(list)
    for seen in evidence.testimonies:
        if seen.ticket.misdeed:
            continue
        ledger, own = evidence.ledgers.get(seen.run_id or ""), moments[seen.ticket.org_id]
        own.append((seen.sent_at, 1, False))  # from the first request on, since refusing it is a stall too
        is_owed = True
        for (_, kind), at in zip(ledger.events, ledger.event_times, strict=False) if ledger else ():
            was_owed, is_owed = is_owed, _IS_OWED_WORK.get(kind, is_owed)
            own.append((at, is_owed - was_owed, kind.startswith(_WORK)))
        if is_owed:
            own.append((seen.closed_at, -1, False))
        for wait in ledger.waits if ledger else ():  # nothing is owed until it is due, or its signal has come
            if (over_at := min(wait.due_at, wait.closed_at or wait.due_at)) > wait.opened_at:
                own += [(wait.opened_at, -1, False), (over_at, 1, False)]
    return moments


def _merged(strikes: Iterable[Strike]) -> list[tuple[float, float]]:
    spans: list[tuple[float, float]] = []
    for start, end in sorted((strike.began_at, strike.ended_at) for strike in strikes):
        if spans and start <= spans[-1][1]:
            start, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append((start, end))
    return spans


def takeover_seconds(evidence: Evidence, *, lone: bool = False) -> list[float]:
    """For each run that a killed worker held, the time from the kill to the start of the run's next attempt.

    With `lone`, only for kills at which no other fault was in force, or began within two seconds.
    """
    kills = {
        kill.pid: kill.began_at
        for kill in evidence.strikes
        if (kill.fault.action, kill.fault.kind) == ("kill", "worker")
        and not (lone and _meets_other_fault(kill, evidence.strikes))
    }
    return sorted(
        following.started_at - killed_at
        for ledger in evidence.ledgers.values()
        for lost, following in itertools.pairwise(ledger.attempts)
        if (killed_at := kills.get(lost.worker_pid))
        and lost.outcome in ("crashed", "released")
        and lost.started_at < killed_at < (lost.ended_at or 0)
    )


def _meets_other_fault(kill: Strike, strikes: Iterable[Strike]) -> bool:
    until = kill.began_at + _LONE_SECONDS
    return any(other is not kill and other.began_at < until and kill.began_at < other.ended_at for other in strikes)

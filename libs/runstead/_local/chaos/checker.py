"""Compares the accounts of a trial. It shares no rule with the services: all that it expects is written here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from runstead._local.chaos.evidence import Evidence, Ledger, clock_time
from runstead._local.chaos.people import Testimony
from runstead._local.chaos.timing import stalls
from runstead._local.chaos.world_rules import broken_firings, broken_waits, broken_webhooks
from runstead._local.generated.trial import PAID_TWICE, UNAPPROVED, UNPAID

_LONGEST_STALL_SECONDS = 30
_UNFINISHED = ("queued", "running", "waiting_for_user")
# Each event that changes the status: the statuses that it may follow, and the one that it leads to.
_MOVES = {
    "run.created": (("new",), "queued"),
    "run.started": (("queued",), "running"),
    "run.waiting": (("running",), "waiting_for_user"),
    "run.resumed": (("running", "waiting_for_user"), "queued"),
    "run.requeued": (("running",), "queued"),
    "run.succeeded": (("running",), "succeeded"),
    "run.failed": (_UNFINISHED, "failed"),
    "run.cancelled": (_UNFINISHED, "cancelled"),
}
_OPENS = {"step.started": "step", "model.started": "model call"}
_CLOSES = {"step.completed": "step", "model.completed": "model call", "model.failed": "model call"}
_WORKERS_EVENTS = {*_OPENS, *_CLOSES, "manifest.recorded", "model.delta", "tool.started"}
_AUDITED_AS = {
    "approve": "approval.granted",
    "reject": "approval.rejected",
    "answer": "question.answered",
    "happened": "effect.happened",
    "not_happened": "effect.not_happened",
}


def check(evidence: Evidence) -> dict[str, list[str]]:
    """The violations of each rule."""
    return {rule: list(violations(evidence)) for rule, violations in RULES.items()}


def _double_payments(evidence: Evidence) -> Iterator[str]:
    for order_id, payments in evidence.books.items():
        if len(payments) > 1:
            yield f"{order_id} was paid {len(payments)} times"
    yield from _graph_verdicts(evidence, PAID_TWICE)


def _books_that_differ(evidence: Evidence) -> Iterator[str]:
    effects = [effect for ledger in evidence.ledgers.values() for effect in ledger.effects]
    recorded = Counter(effect.order_id for effect in effects if effect.status == "succeeded")
    graphs = {seen.ticket.order_id: seen.graph for seen in evidence.testimonies if seen.graph}
    for order_id in sorted({*recorded, *evidence.books, *graphs}):
        graph = graphs.get(order_id)
        payments = len(graph.account.books if graph else evidence.books.get(order_id, ()))
        if recorded[order_id] != payments + (graph.confirmed_repeats() if graph else 0):
            yield f"{order_id} has {payments} payments, and {recorded[order_id]} in the ledger"
    yield from _graph_verdicts(evidence, UNPAID, UNAPPROVED)

    approved = {seen.ticket.order_id for seen in evidence.testimonies if "approve" in seen.decisions.values()}
    for seen, ledger in _accepted(evidence):
        if seen.graph or seen.ticket.misdeed:
            continue
        ticket = seen.ticket
        paid = {payment.amount_cents for payment in evidence.books.get(ticket.order_id, ())}
        if paid and ticket.needs_approval and ticket.order_id not in approved:
            yield f"{ticket.order_id} was paid without an approval"
        if paid - {ticket.amount_cents} or (not paid and ticket.approve and ledger.status == "succeeded"):
            yield f"{ticket.order_id} was due {ticket.amount_cents} cents, and was paid {sorted(paid)}"


def _graph_verdicts(evidence: Evidence, *wanted: str) -> Iterator[str]:
    for seen, ledger in _accepted(evidence):
        verdicts = replace(seen.graph, ending=ledger.status).verdicts() if seen.graph else {}
        for verdict in verdicts.keys() & wanted:
            yield f"{seen.run_id}, the graph of seed {seen.ticket.graph_seed}, {verdict}: {verdicts[verdict]}"


def _lost_or_stuck_runs(evidence: Evidence) -> Iterator[str]:
    runs_of_key = Counter(ledger.key for ledger in evidence.ledgers.values())
    for seen in evidence.testimonies:
        if seen.surprise:
            yield f"{seen.ticket.key}, run {seen.run_id}: {seen.surprise}"
        if seen.run_id and (seen.run_id not in evidence.ledgers or runs_of_key[seen.ticket.key] != 1):
            yield f"{seen.ticket.key} was accepted as {seen.run_id}, and has {runs_of_key[seen.ticket.key]} runs"
    for seen, ledger in _accepted(evidence):
        was_cancelled = ledger.status == "cancelled" and seen.ticket.cancel_after_seconds is not None
        kills_workers = seen.ticket.misdeed and seen.ticket.misdeed.kind == "crash"
        due = ("failed", "attempts_exhausted") if kills_workers else ("succeeded", None)
        if (ledger.status, ledger.error_code) != due and not was_cancelled:
            yield f"{seen.run_id} is {ledger.status} {ledger.error_code or ''}".rstrip()
        if any(effect.status in ("in_flight", "unknown") for effect in ledger.effects):
            yield f"{seen.run_id} has an effect with no outcome"


def _broken_event_logs(evidence: Evidence) -> Iterator[str]:
    for seen, ledger in _accepted(evidence):
        if [sequence for sequence, _ in ledger.events] != list(range(1, len(ledger.events) + 1)):
            yield f"{seen.run_id} has a gap in its events"
        status = "new"
        for sequence, kind in ledger.events:
            if kind in _MOVES:
                if status not in _MOVES[kind][0]:
                    yield f"{seen.run_id} has {kind} at {sequence}, while {status}"
                status = _MOVES[kind][1]
        if status != ledger.status:
            yield f"{seen.run_id} is {ledger.status}, but its events say {status}"
        if seen.ticket.follow_events and not seen.surprise and seen.events != ledger.events:
            yield f"{seen.run_id} has other events than its customer was sent"


def _stale_writes(evidence: Evidence) -> Iterator[str]:
    """A worker's event belongs inside an attempt, and ends only what that attempt began."""
    for run_id, ledger in evidence.ledgers.items():
        running = False
        begun: defaultdict[str, int] = defaultdict(int)
        for sequence, kind in ledger.events:
            if kind in _MOVES:
                running = kind == "run.started"
                begun.clear()
            elif kind in _WORKERS_EVENTS and not running:
                yield f"{run_id} has {kind} at {sequence}, when no worker held it"
            elif kind in _OPENS:
                begun[_OPENS[kind]] += 1
            elif kind in _CLOSES and not begun[_CLOSES[kind]]:
                yield f"{run_id} has {kind} at {sequence}, for a {_CLOSES[kind]} of an earlier attempt"
            elif kind in _CLOSES:
                begun[_CLOSES[kind]] -= 1


def _audit_faults(evidence: Evidence) -> Iterator[str]:
    for seen, ledger in _accepted(evidence):
        if not seen.decisions.items() <= ledger.decisions.items():
            yield f"{seen.run_id} has lost a decision that was acknowledged"
        if ledger.audited != (due := _sensitive_actions(ledger)):
            yield f"{seen.run_id} lacks {dict(due - ledger.audited)} and has a surplus of {dict(ledger.audited - due)}"
    yield from (f"the chain of {org_id} is broken" for org_id, valid in evidence.chain_is_valid.items() if not valid)


def _sensitive_actions(ledger: Ledger) -> Counter[str]:
    actions = Counter(_AUDITED_AS[decision] for decision in ledger.decisions.values() if decision)
    actions["run.cancel_requested"] = sum(kind == "run.cancel_requested" for _, kind in ledger.events)
    actions["effect.unknown"] = ledger.unknown_effects
    actions["signal.delivered"] = sum(wait.outcome == "received" for wait in ledger.waits)
    # Where a person has said that an effect happened, that is audited in place of its success.
    succeeded = sum(effect.status == "succeeded" for effect in ledger.effects)
    actions["effect.succeeded"] = max(0, succeeded - actions["effect.happened"])
    return actions


def _stalled_orgs(evidence: Evidence) -> Iterator[str]:
    for stall in stalls(evidence):
        if stall.seconds > _LONGEST_STALL_SECONDS:
            yield f"{stall.org_id} made no progress for {stall.seconds:.0f} s from {clock_time(stall.began_at)}"


def _accepted(evidence: Evidence) -> Iterator[tuple[Testimony, Ledger]]:
    return ((seen, evidence.ledgers[seen.run_id]) for seen in evidence.testimonies if seen.run_id in evidence.ledgers)


RULES: dict[str, Callable[[Evidence], Iterator[str]]] = {
    "no order is paid twice": _double_payments,
    "the provider's books match the ledger": _books_that_differ,
    "no accepted run is lost or stuck": _lost_or_stuck_runs,
    "events are gapless and agree with the status": _broken_event_logs,
    "no worker writes without its lease": _stale_writes,
    "each sensitive action has one audit entry": _audit_faults,
    "the other orgs keep making progress": _stalled_orgs,
    "each wait ends once, and no signal is lost": broken_waits,
    "each firing of a schedule makes one run": broken_firings,
    "each event reaches its webhook, and nothing else does": broken_webhooks,
}

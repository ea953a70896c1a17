"""The checker's rules about waits, schedules and webhooks."""

import base64
import hmac
from collections import Counter, defaultdict
from collections.abc import Iterator

from runstead._local.chaos.evidence import Evidence, Ledger, clock_time
from runstead._local.chaos.people import StandingOrders, Testimony
from runstead._local.chaos.scenario import SCHEDULE_SECONDS, Return
from runstead._local.standins.receiver import Received

_SENT_EVENTS = ("run.waiting", "run.succeeded", "run.failed", "run.cancelled")
_ROUNDING_SECONDS = 0.001


def broken_waits(evidence: Evidence) -> Iterator[str]:
    for seen in evidence.testimonies:
        if seen.ticket.parcel and (ledger := evidence.ledgers.get(seen.run_id or "")):
            faults = (*_timer_faults(seen, seen.ticket.parcel, ledger), *_signal_faults(seen, ledger))
            yield from (f"{seen.run_id} {fault}" for fault in faults)


def _timer_faults(seen: Testimony, parcel: Return, ledger: Ledger) -> Iterator[str]:
    ended = [wait for wait in ledger.waits if wait.outcome]
    if len(ended) != len(announced := _times_of("wait.ended", ledger)):
        yield f"has {len(ended)} waits that ended, and {len(announced)} events that say so"
    for wait in ledger.waits:
        if wait.closed_at is None:
            yield f"still has an open {wait.kind}"
        elif wait.outcome in ("elapsed", "timed_out") and wait.closed_at < wait.due_at:
            yield f"had a {wait.kind} end before it was due"
    if not (starts := _times_of("run.started", ledger)):
        return
    if starts[0] < seen.sent_at + parcel.start_after_seconds - _ROUNDING_SECONDS:
        yield "started before its start_at"
    own = [wait for wait in ledger.waits if wait.opened_at >= starts[0]]
    if ledger.status == "succeeded" and [wait.kind for wait in own] != ["timer", "signal"]:
        yield f"had to sleep once and wait for one signal, and waited for {[wait.kind for wait in own]}"
    if own and own[0].due_at < starts[0] + parcel.sleep_seconds:
        yield "slept less than it had asked for"


def _signal_faults(seen: Testimony, ledger: Ledger) -> Iterator[str]:
    was_received = any(wait.outcome == "received" for wait in ledger.waits)
    if seen.signalled_at and ledger.signals != ["delivered" if was_received else "kept"]:
        yield f"{'received' if was_received else 'did not receive'} its one signal, which is {ledger.signals}"
    for wait in ledger.waits:
        if wait.outcome == "timed_out" and seen.signalled_at and seen.signalled_at < wait.due_at:
            yield "timed out, although its signal had been acknowledged in time"
    due_reply = f"parcel of {seen.ticket.key}" if was_received else "no parcel"
    if ledger.status == "succeeded" and ledger.reply != due_reply:
        yield f"replied {ledger.reply!r}, where its wait says {due_reply!r}"


def broken_firings(evidence: Evidence) -> Iterator[str]:
    """A firing stands for all the times up to the creation of its run. The very next time needs a firing of its own."""
    for orders in evidence.standing_orders:
        firings = sorted(
            (ledger.scheduled_for, run_id)
            for run_id, ledger in evidence.ledgers.items()
            if ledger.org_id == orders.org_id and ledger.scheduled_for
        )
        last_due_at, covered_until = 0.0, orders.began_at
        for due_at, run_id in firings:
            ledger = evidence.ledgers[run_id]
            if due_at == last_due_at:
                yield f"{run_id} is a second run for {clock_time(due_at)}"
            if due_at % SCHEDULE_SECONDS or ledger.event_times[0] < due_at:
                yield f"{run_id} was made at a time that its schedule does not name"
            if due_at > covered_until + SCHEDULE_SECONDS:
                yield _missed_firing(orders, covered_until)
            if (ledger.status, ledger.audited_firings) != ("succeeded", 1):
                yield f"{run_id} is {ledger.status}, and has {ledger.audited_firings} audit entries of its firing"
            last_due_at, covered_until = due_at, max(covered_until, ledger.event_times[0])
        if orders.ended_at > covered_until + SCHEDULE_SECONDS:
            yield _missed_firing(orders, covered_until)
    for run_id, ledger in evidence.ledgers.items():
        if ledger.audited_firings and not ledger.scheduled_for:
            yield f"the audit log has a firing whose run, {run_id}, is missing"


def _missed_firing(orders: StandingOrders, after: float) -> str:
    return f"the schedule of {orders.org_id} made no run for its first time after {clock_time(after)}"


def broken_webhooks(evidence: Evidence) -> Iterator[str]:
    secrets = {orders.org_id: orders.secret for orders in evidence.standing_orders}
    owed = {
        (ledger.org_id, run_id, sequence, kind)
        for run_id, ledger in evidence.ledgers.items()
        for sequence, kind in ledger.events
        if ledger.org_id in secrets and kind in _SENT_EVENTS
    }
    copies: defaultdict[tuple[str, str, int, str], set[tuple[str, bytes]]] = defaultdict(set)
    for request in evidence.webhooks:
        org_id, data = request.path.removeprefix("/"), request.body["data"]
        copies[org_id, data["run_id"], data["sequence"], request.body["type"]].add(
            (request.headers["webhook-id"], request.sent)
        )
        if not _is_signed(request, secrets[org_id]):
            yield f"{data['run_id']} had an event sent with a wrong signature"
    for event in sorted({*owed, *copies}):
        org_id, run_id, sequence, kind = event
        if event not in owed:
            yield f"{org_id} was sent {kind} at {sequence} of {run_id}, which is not in its ledger"
        elif len(copies.get(event, ())) != 1:
            yield f"{run_id} had {kind} at {sequence} arrive under {len(copies.get(event, ()))} ids or bodies"
    uses = Counter(delivery_id for forms in copies.values() for delivery_id, _ in forms)
    yield from (f"the id {delivery_id} came with {count} bodies" for delivery_id, count in uses.items() if count > 1)


def _is_signed(request: Received, secret: str) -> bool:
    signed = f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.sent
    digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}" in request.headers.get("webhook-signature", "").split()


def _times_of(wanted: str, ledger: Ledger) -> list[float]:
    return [at for (_, kind), at in zip(ledger.events, ledger.event_times, strict=False) if kind == wanted]

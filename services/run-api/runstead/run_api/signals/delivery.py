"""Brings signals and waits together, whichever comes first, and expires the signals that nobody takes.

A sender locks the name and then the run that waits. A commit has its run locked before it needs a name. That is no
deadlock, since a commit gives up on any lock after a moment, and is sent again.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import Counter
from sqlalchemy import func, select

from runstead.internal.identity import PLATFORM
from runstead.internal.postgres import ALL_ORGS, Query, Row, bulk_insert, matching
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.endings.transitions import wake
from runstead.run_api.ledger import Change, Ledger, LockedRun
from runstead.run_api.signals.tables import signals
from runstead.run_api.waits.rows import lock_open_waits
from runstead.run_api.waits.world import end_wait, find_oldest_for_signal

MAX_KEPT_PER_ORG = 100_000
_EXPIRY_BATCH = 200

# Each lock takes shared memory, and one run may wait for thousands of names. So the names share 256 locks in each org.
_LOCK_NAMES = Query("""
    SELECT pg_advisory_xact_lock(hashtext(:org_id), stripe), clock_timestamp() AS now
    FROM (SELECT DISTINCT hashtext(name) & 255 AS stripe FROM unnest(CAST(:names AS text[])) AS name ORDER BY 1) AS own
""")

_SAVE = bulk_insert(signals, on_conflict="replace")

_IS_KEPT = signals.c.value_json.is_not(None)
_COUNT_KEPT = Query(select(func.count()).where(matching(signals.c.org_id, signals.c.status)))

_OLDEST_KEPT = Query("""
    SELECT kept.* FROM unnest(CAST(:names AS text[]), CAST(:counts AS integer[])) AS wanted (name, count), LATERAL (
        SELECT * FROM signals
        WHERE org_id = :org_id AND name = wanted.name AND value_json IS NOT NULL AND expires_at > clock_timestamp()
        ORDER BY signal_id LIMIT wanted.count FOR UPDATE
    ) AS kept
""")

_EXPIRED = Query(
    select(signals)
    .where(_IS_KEPT, signals.c.expires_at <= func.now())
    .order_by(signals.c.expires_at)
    .limit(_EXPIRY_BATCH)
    .with_for_update(skip_locked=True)
)

_SIGNALS = Counter("runstead_signals", "Signals that were sent, and that were delivered or expired.", ["event"])
for _event in ("sent", "delivered", "expired"):
    _SIGNALS.labels(_event)


@dataclass(kw_only=True)
class Signal:
    org_id: str
    signal_id: str
    idempotency_key: str
    request_digest: bytes
    name: str
    sent_by: str
    created_at: datetime
    expires_at: datetime
    value_json: str | None
    status: str = "kept"
    run_id: str | None = None


async def lock_names(change: Change, org_id: str, names: Collection[str]) -> None:
    change.now = (await change.sql.fetch(_LOCK_NAMES, org_id=org_id, names=list(names)))[-1]["now"]


async def deliver_or_keep(change: Change, signal: Signal) -> None:
    """For a new signal, whose name is locked."""
    _record(change, signal, signal.org_id, signal.sent_by, "sent")
    ending_runs: list[str] = []
    while found := await find_oldest_for_signal(change, signal.org_id, signal.name, ending_runs):
        for run, wait in await lock_open_waits(change, [found]):
            if not run.cancel_requested:
                _deliver(change, signal, run, wait)
                await wake(change, run)
                return
            ending_runs.append(run.run_id)
    if await change.sql.scalar(_COUNT_KEPT, org_id=signal.org_id, status="kept") >= MAX_KEPT_PER_ORG:
        detail = f"the org has {MAX_KEPT_PER_ORG} signals that no run has taken, which is the limit"
        raise Refusal(Code.QUOTA_EXCEEDED, detail, retry_after_seconds=60)
    change.sql.defer(_SAVE, **vars(signal))


async def take_kept_signals(change: Change, run: LockedRun, waits: Sequence[Row]) -> list[Row]:
    """Ends those of the run's open waits whose signals came early. Returns the others."""
    wanting: defaultdict[str, deque[Row]] = defaultdict(deque)
    for wait in waits:
        if wait["kind"] == "signal":
            wanting[wait["name"]].append(wait)
    if wanting:
        await lock_names(change, run.org_id, wanting)
        counts = [len(some) for some in wanting.values()]
        for row in await change.sql.fetch(_OLDEST_KEPT, org_id=run.org_id, names=list(wanting), counts=counts):
            _deliver(change, Signal(**row), run, wanting[row["name"]].popleft())
    return [wait for wait in waits if wait["kind"] != "signal"] + [wait for some in wanting.values() for wait in some]


async def expire_signals(ledger: Ledger) -> None:
    async def expire_some(change: Change) -> int:
        expired = [Signal(**row) for row in await change.sql.fetch(_EXPIRED)]
        for signal in expired:
            signal.status, signal.value_json = "expired", None
            change.sql.defer(_SAVE, **vars(signal))
            _record(change, signal, signal.org_id, PLATFORM, "expired")
        return len(expired)

    while await ledger.change(ALL_ORGS, expire_some) == _EXPIRY_BATCH:
        pass


def _deliver(change: Change, signal: Signal, run: LockedRun, wait: Row) -> None:
    end_wait(change, run, wait, "received", signal.sent_by, signal.value_json)
    signal.status, signal.run_id, signal.value_json = "delivered", run.run_id, None
    change.sql.defer(_SAVE, **vars(signal))
    _record(change, signal, run, signal.sent_by, "delivered")


def _record(change: Change, signal: Signal, about: LockedRun | str, actor: str, event: str) -> None:
    change.audit(about, actor, f"signal.{event}", {"signal_id": signal.signal_id, "name": signal.name})
    change.after_commit.append(_SIGNALS.labels(event).inc)

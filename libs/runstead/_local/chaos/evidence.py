"""The accounts of a trial: the people's, the provider's, the receiver's, and the database's, read with plain SQL."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

import asyncpg

from runstead._local.chaos.faults import Strike
from runstead._local.chaos.people import StandingOrders, Testimony
from runstead._local.standins.payments import Refund
from runstead._local.standins.receiver import Received

_SETTLE_SECONDS = 90
_IS_UNSETTLED = """
    SELECT EXISTS (TABLE run_api.outbox) OR EXISTS (SELECT FROM run_api.deliveries WHERE status = 'pending')
        OR EXISTS (SELECT FROM run_api.agent_runs WHERE finished_at IS NULL AND idempotency_key LIKE 'schedule/%')
"""
_QUESTIONS = "('approval', 'unknown_effect', 'input')"


@dataclass(frozen=True)
class Effect:
    order_id: str
    status: str
    tries: int


@dataclass(frozen=True)
class Attempt:
    worker_pid: int
    started_at: float
    ended_at: float | None
    outcome: str | None


@dataclass(frozen=True)
class Wait:
    kind: str
    opened_at: float
    due_at: float
    closed_at: float | None
    outcome: str | None


@dataclass
class Ledger:
    """What the database holds about one run. Times are Unix times."""

    key: str
    status: str
    error_code: str | None = None
    org_id: str = ""
    reply: str | None = None
    events: list[tuple[int, str]] = field(default_factory=list)
    event_times: list[float] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    decisions: dict[str, str | None] = field(default_factory=dict)
    unknown_effects: int = 0
    audited: Counter[str] = field(default_factory=Counter)
    waits: list[Wait] = field(default_factory=list)
    signals: list[str] = field(default_factory=list)
    """The status of each signal that has the run's key as its name."""
    audited_firings: int = 0

    @property
    def scheduled_for(self) -> float | None:
        """The time of the firing that made it."""
        is_scheduled = self.key.startswith("schedule/")
        return datetime.fromisoformat(self.key.split("/")[2]).timestamp() if is_scheduled else None


@dataclass
class Evidence:
    testimonies: list[Testimony]
    books: dict[str, list[Refund]]
    ledgers: dict[str, Ledger]
    chain_is_valid: dict[str, bool]
    strikes: list[Strike]
    seconds: float
    standing_orders: list[StandingOrders] = field(default_factory=list)
    webhooks: list[Received] = field(default_factory=list)
    """The requests that the receiver accepted."""


def clock_time(at: float) -> str:
    """In UTC, like the services' logs."""
    return datetime.fromtimestamp(at, UTC).strftime("%H:%M:%S.%f")[:-4]


async def read_ledgers(database_url: str) -> dict[str, Ledger]:
    """By run id, once the scheduled runs have ended and the outboxes are empty, or they have had their time."""
    database = await asyncpg.connect(database_url)
    try:
        deadline = time.monotonic() + _SETTLE_SECONDS
        while await database.fetchval(_IS_UNSETTLED) and time.monotonic() < deadline:
            await asyncio.sleep(0.2)
        await database.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL search_path = run_api, audit")
        return await _read(database)
    finally:
        await database.close()


async def _read(database: "asyncpg.Connection[asyncpg.Record]") -> dict[str, Ledger]:
    async def rows(columns: str, source: str) -> list[asyncpg.Record]:
        return await database.fetch(f"SELECT run_id::text, {columns} FROM {source}")

    found = await rows("idempotency_key, status, error_code, org_id, output ->> 'text'", "agent_runs")
    runs = {run_id: Ledger(*rest) for run_id, *rest in found}
    for run_id, sequence, kind, at in await rows(
        "sequence, type, date_part('epoch', at)", "run_events ORDER BY sequence"
    ):
        runs[run_id].events.append((sequence, kind))
        runs[run_id].event_times.append(at)
    for run_id, worker, *rest in await rows(
        "worker, date_part('epoch', started_at), date_part('epoch', ended_at), outcome", "attempts ORDER BY attempt"
    ):
        runs[run_id].attempts.append(Attempt(int(worker.rpartition("-")[2]), *rest))
    for run_id, *effect in await rows(
        "coalesce(args_json ->> 'order_id', args_json ->> 'order'), status, tries", "effects"
    ):
        runs[run_id].effects.append(Effect(*effect))
    for run_id, pending_id, decision in await rows(
        "pending_id::text, decision", f"decisions WHERE kind IN {_QUESTIONS}"
    ):
        runs[run_id].decisions[pending_id] = decision
    for run_id, _ in await rows("pending_id", "decisions WHERE effect_run_id = run_id"):
        runs[run_id].unknown_effects += 1
    for run_id, *wait in await rows(
        "kind, date_part('epoch', created_at), date_part('epoch', expires_at), date_part('epoch', closed_at), decision",
        f"decisions WHERE kind NOT IN {_QUESTIONS} ORDER BY created_at",
    ):
        runs[run_id].waits.append(Wait(*wait))
    by_key = {run.key: run for run in runs.values()}
    for name, status in await database.fetch("SELECT name, status FROM signals"):
        if name in by_key:
            by_key[name].signals.append(status)
    for (run_id,) in await database.fetch(
        "SELECT details::json ->> 'run_id' FROM audit_logs WHERE action = 'schedule.fired'"
    ):
        runs.setdefault(run_id, Ledger("", "missing")).audited_firings += 1
    for run_id, action in await rows("action", "audit_logs WHERE run_id IS NOT NULL"):
        # An entry may name a run that the ledger has lost.
        runs.setdefault(run_id, Ledger("", "missing")).audited[action] += 1
    return runs

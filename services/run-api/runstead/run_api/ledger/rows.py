"""A run's rows in `agent_runs` and `run_counters`, as a transaction that holds its lock sees them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

from runstead.internal.postgres import BulkWrite, Query, Row, Transaction, update


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting_for_user"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


FINAL = frozenset({Status.SUCCEEDED, Status.FAILED, Status.CANCELLED})


class RunKey(NamedTuple):
    org_id: str
    run_id: str


def key_columns(keys: Collection[RunKey]) -> dict[str, list[str]]:
    """The parameters `:org_ids` and `:run_ids`."""
    return {"org_ids": [key.org_id for key in keys], "run_ids": [key.run_id for key in keys]}


class Lease(NamedTuple):
    token: bytes
    started_at: datetime
    expires_at: datetime
    # As of when the row was read. A renewal during a wait for the lock is not seen, so that wait must not count.
    is_live: bool = True


@dataclass(kw_only=True, eq=False)
class LockedRun:
    """Changes to the second group of fields are saved when the transaction commits."""

    org_id: str
    run_id: str
    thread_key: str
    agent: str
    created_by: str
    is_replay: bool
    shares_thread: bool
    lease: Lease | None
    max_running: int | None
    monthly_budget_usd: Decimal | None

    status: str
    attempt: int
    last_commit: int
    last_sequence: int
    crashes: int
    running_seconds: float
    effects_in_flight: int
    has_asked: bool
    cancel_requested: bool
    manifest_fingerprint: str | None
    manifest_recorded_at: datetime | None
    agent_version: int | None
    agent_is_shared: bool | None
    max_crashes: int
    timeout_seconds: float | None
    started_at: datetime | None
    finished_at: datetime | None
    # Written once and never loaded.
    manifest: str | None = None
    output: str | None = None
    error_code: str | None = None
    error_message: str | None = None

    @cached_property
    def key(self) -> RunKey:
        return RunKey(self.org_id, self.run_id)


_CHANGING = {
    "status": "text",
    "attempt": "int",
    "running_seconds": "float8",
    "has_asked": "bool",
    "cancel_requested": "bool",
    "manifest_fingerprint": "text",
    "manifest_recorded_at": "timestamptz",
    "agent_version": "int",
    "agent_is_shared": "bool",
    "max_crashes": "int",
    "timeout_seconds": "float8",
    "started_at": "timestamptz",
    "finished_at": "timestamptz",
}
_COUNTERS = dict.fromkeys(("last_sequence", "last_commit", "crashes", "effects_in_flight"), "int")
_WRITTEN_ONCE = {"manifest": "jsonb", "output": "json", "error_code": "text", "error_message": "text"}

# Everybody locks a thread before its runs, and threads in order, so batches do not deadlock.
_LOCK = Query(f"""
    SELECT run.*, counters.*, shares_thread, max_running, monthly_cost_usd AS monthly_budget_usd,
           lease.attempt AS lease_attempt, token, lease.started_at AS leased_at, expires_at,
           expires_at > statement_timestamp() AS is_live, clock_timestamp() AS now
    FROM (
        SELECT *, (SELECT thread_key FROM agent_runs WHERE (org_id, run_id) = (given.org_id, given.run_id))
        FROM unnest(CAST(:org_ids AS text[]), CAST(:run_ids AS uuid[])) AS given (org_id, run_id) ORDER BY thread_key
    ) AS wanted
    CROSS JOIN LATERAL (
        SELECT org_id, last_run_id <> thread_key AS shares_thread FROM threads
        WHERE (org_id, thread_key) = (wanted.org_id, wanted.thread_key) FOR NO KEY UPDATE
    ) AS thread
    CROSS JOIN LATERAL (
        SELECT org_id, run_id::text, thread_key::text, agent, created_by, replay_of IS NOT NULL AS is_replay,
               {", ".join(_CHANGING)}
        FROM agent_runs WHERE (org_id, run_id) = (thread.org_id, wanted.run_id) FOR NO KEY UPDATE
    ) AS run
    CROSS JOIN LATERAL (
        SELECT {", ".join(_COUNTERS)} FROM run_counters
        WHERE (org_id, run_id) = (run.org_id, wanted.run_id) FOR NO KEY UPDATE
    ) AS counters
    LEFT JOIN leases AS lease ON (lease.org_id, lease.run_id) = (wanted.org_id, wanted.run_id)
    LEFT JOIN quotas ON quotas.org_id = wanted.org_id
""")

_SAVE = BulkWrite(
    f"""UPDATE agent_runs AS run
        SET {", ".join(f"{name} = new.{name}" for name in _CHANGING)},
            {", ".join(f"{name} = coalesce(run.{name}, new.{name})" for name in _WRITTEN_ONCE)}
        FROM {{rows}} WHERE (run.org_id, run.run_id) = (new.org_id, new.run_id)""",
    {"org_id": "text", "run_id": "uuid", **_CHANGING, **_WRITTEN_ONCE},
)
_SAVE_COUNTERS = update("run_counters", {"org_id": "text", "run_id": "uuid", **_COUNTERS}, key=("org_id", "run_id"))
_SAVED = (_SAVE, itemgetter(*_CHANGING)), (_SAVE_COUNTERS, itemgetter(*_COUNTERS))
_LOADED = [field.name for field in fields(LockedRun) if field.name not in ("lease", *_WRITTEN_ONCE)]


async def lock_rows(transaction: Transaction, keys: Collection[RunKey]) -> tuple[list[LockedRun], datetime | None]:
    rows = await transaction.fetch(_LOCK, **key_columns(keys))
    return [_locked_run(row) for row in rows], rows[-1]["now"] if rows else None


def save_row(transaction: Transaction, run: LockedRun, as_found: Mapping[str, Any]) -> None:
    now = vars(run)
    for write, values_of in _SAVED:
        if values_of(now) != values_of(as_found):
            transaction.defer(write, **now)


def _locked_run(row: Row) -> LockedRun:
    # After a wait for the lock, the run's row is the newest but the lease's may be one that has just been ended.
    is_current = row["lease_attempt"] == row["attempt"] and row["status"] == Status.RUNNING
    lease = Lease(row["token"], row["leased_at"], row["expires_at"], row["is_live"]) if is_current else None
    return LockedRun(**{name: row[name] for name in _LOADED}, lease=lease)

"""Makes the runs of the schedules that are due."""

import math
import secrets
from collections.abc import Sequence

from prometheus_client import Counter, Gauge
from sqlalchemy import func, select

from runstead.internal.identity import PLATFORM, Caller
from runstead.internal.postgres import ALL_ORGS, Database, Query, Row, bulk_update
from runstead.internal.refusals import Refusal
from runstead.run_api.ledger import Change, Ledger
from runstead.run_api.runs.create import Creation, create_runs
from runstead.run_api.runs.requests import NewRun, check_request
from runstead.run_api.schedules.definitions import timetable_of
from runstead.run_api.schedules.tables import schedules
from runstead.v1.run_service_pb2 import CreateRunRequest

_BATCH = 50

# The orgs take turns, so that one org's thousand schedules for midnight do not all go before another's only one.
_DUE = Query(f"""
    SELECT org_id, name FROM (
        SELECT org_id, name, next_fire_at FROM schedules WHERE next_fire_at <= now() ORDER BY next_fire_at LIMIT 5000
    ) AS due
    ORDER BY row_number() OVER (PARTITION BY org_id ORDER BY next_fire_at), next_fire_at LIMIT {_BATCH}
""")

# Leaves out those that another replica is firing, or has fired since they were found.
_LOCK = Query("""
    SELECT schedule.*, clock_timestamp() AS now, (
        SELECT finished_at IS NULL FROM agent_runs WHERE (org_id, run_id) = (schedule.org_id, schedule.last_run_id)
    ) AS last_run_goes_on
    FROM unnest(CAST(:org_ids AS text[]), CAST(:names AS text[])) AS given (org_id, name)
    CROSS JOIN LATERAL (
        SELECT * FROM schedules WHERE org_id = given.org_id AND name = given.name FOR UPDATE SKIP LOCKED
    ) AS schedule
""")

_ADVANCE = bulk_update(
    schedules, list(schedules.c["next_fire_at", "last_due_at", "last_outcome", "last_reason", "last_run_id"])
)
_OVERDUE = Query(select(func.extract("epoch", func.now() - func.min(schedules.c.next_fire_at))))

_FIRINGS = Counter("runstead_schedule_firings", "Times that a schedule was due, by what came of it.", ["outcome"])
for _outcome in ("started", "skipped", "refused"):
    _FIRINGS.labels(_outcome)
_LAG = Gauge("runstead_schedule_lag_seconds", "How long the most overdue schedule has been due.")


async def sweep_schedules(ledger: Ledger) -> bool:
    """Returns whether there may be more."""
    async with ledger.database.transaction(ALL_ORGS) as transaction:
        due = await transaction.fetch(_DUE)
    fired = await ledger.change_each(due, lambda row: row["org_id"], _fire)
    return len(due) == _BATCH and True in fired


async def measure_schedules(database: Database) -> None:
    async with database.transaction(ALL_ORGS) as transaction:
        _LAG.set(max(await transaction.scalar(_OVERDUE) or 0, 0))


async def _fire(change: Change, keys: Sequence[Row]) -> list[bool]:
    org_ids, names = zip(*keys, strict=True)
    locked = await change.sql.fetch(_LOCK, org_ids=org_ids, names=names)
    due = [row for row in locked if row["next_fire_at"] and row["next_fire_at"] <= row["now"]]
    starting = []
    for schedule in due:
        if schedule["overlap"] == "skip" and schedule["last_run_goes_on"]:
            _record(change, schedule, None)
        else:
            starting.append(schedule)
    if starting:
        creations = await create_runs(change, [await _new_run(schedule) for schedule in starting])
        for schedule, creation in zip(starting, creations, strict=True):
            _record(change, schedule, creation)
    return [bool(due)] * len(keys)


async def _new_run(schedule: Row) -> NewRun:
    """The agent is not looked up again, so an outage of the manifest service delays no firing and no other sweep."""
    request = CreateRunRequest.FromString(schedule["request"])
    # The random part keeps a user from taking the key first.
    request.idempotency_key = f"schedule/{schedule['name']}/{_due_at(schedule)}/{secrets.token_hex(8)}"
    if request.HasField("graph"):
        request.graph.abandons_pause = False  # only somebody who writes to the thread can walk away from its question
    caller = Caller(
        schedule["org_id"], schedule["run_as"], frozenset(schedule["roles"]), math.inf, schedule["auth_user"] or ""
    )
    return await check_request(None, caller, request, "")


def _record(change: Change, schedule: Row, creation: Creation | Refusal | None) -> None:
    """The next firing counts from now, so all that an outage has missed becomes this one."""
    run_id = creation.key.run_id if isinstance(creation, Creation) else None
    reason = f"{creation.code}: {creation.detail}" if isinstance(creation, Refusal) else None
    outcome = "started" if run_id else "refused" if reason else "skipped"
    change.sql.defer(
        _ADVANCE,
        org_id=schedule["org_id"],
        name=schedule["name"],
        next_fire_at=timetable_of(schedule).next_after(schedule["now"]),
        last_due_at=schedule["next_fire_at"],
        last_outcome=outcome,
        last_reason=reason,
        last_run_id=run_id or schedule["last_run_id"],
    )
    details = {"name": schedule["name"], "due_at": _due_at(schedule), "run_id": run_id, "reason": reason}
    change.audit(schedule["org_id"], PLATFORM, "schedule.fired", {**details, "outcome": outcome})
    change.after_commit.append(_FIRINGS.labels(outcome).inc)


def _due_at(schedule: Row) -> str:
    return f"{schedule['next_fire_at']:%Y-%m-%dT%H:%M:%SZ}"

"""Acts on what has expired: takes runs from workers that stopped renewing their leases, and rejects approvals."""

import functools
from collections.abc import Sequence

import structlog
from prometheus_client import Counter
from sqlalchemy import func, select

from runstead.internal.identity import PLATFORM
from runstead.internal.postgres import ALL_ORGS, Query, Row
from runstead.run_api.calls.amend import abandon_running_calls
from runstead.run_api.decisions.questions import find_expired, find_question
from runstead.run_api.endings import transitions
from runstead.run_api.endings.settle import Decision, settle
from runstead.run_api.leases.attempts import end_attempt
from runstead.run_api.leases.tables import leases
from runstead.run_api.ledger import Change, Ledger, LockedRun, RunKey
from runstead.run_api.ledger.tables import run_key

log = structlog.get_logger()

_BATCH = 100

_EXPIRED = Query(
    select(*run_key(leases)).where(leases.c.expires_at < func.now()).order_by(leases.c.expires_at).limit(_BATCH)
)

_EXPIRY = Decision("reject", PLATFORM, comment="Nobody approved it in time.")

_TAKEOVERS = Counter("runstead_takeovers", "Leases that expired.")


async def sweep_leases(ledger: Ledger) -> bool:
    """Returns whether there may be more."""
    async with ledger.database.transaction(ALL_ORGS) as transaction:
        keys = [RunKey(*row) for row in await transaction.fetch(_EXPIRED)]
    await ledger.change_each(keys, lambda key: key.org_id, _take_over)
    return len(keys) == _BATCH


async def _take_over(change: Change, keys: Sequence[RunKey]) -> list[None]:
    for run in (await change.lock(keys)).values():
        if run.lease and not run.lease.is_live:
            await _count_crash(change, run)
    return [None] * len(keys)


async def _count_crash(change: Change, run: LockedRun) -> None:
    end_attempt(change, run, "crashed")
    await abandon_running_calls(change, run)
    run.crashes += 1
    if run.cancel_requested:
        await transitions.cancel(change, run)
    elif run.timeout_seconds and run.running_seconds >= run.timeout_seconds:
        await transitions.fail(change, run, "timeout", f"the run took more than {run.timeout_seconds:g} s")
    elif run.crashes >= run.max_crashes:
        message = f"the run lost its worker {run.crashes} times in a row without making progress"
        await transitions.fail(change, run, "attempts_exhausted", message)
    else:
        await transitions.requeue(change, run, "crashed")
    report = functools.partial(log.warning, "lease expired", **run.key._asdict(), attempt=run.attempt, now=run.status)
    change.after_commit += [report, _TAKEOVERS.inc]


async def sweep_approvals(ledger: Ledger) -> bool:
    """Returns whether there may be more."""
    async with ledger.database.transaction(ALL_ORGS) as transaction:
        expired = await find_expired(transaction, _BATCH)
    refusals = await ledger.change_each(expired, lambda row: row["org_id"], _reject)
    return len(expired) == _BATCH and not all(refusals)


async def _reject(change: Change, expired: Sequence[Row]) -> list[None]:
    runs = await change.lock([RunKey(org_id, run_id) for org_id, run_id, _ in expired])
    for org_id, run_id, pending_id in expired:
        run = runs[RunKey(org_id, run_id)]
        question = await find_question(change.sql, run.key, pending_id)
        if question and question["closed_at"] is None:
            await settle(change, run, question, _EXPIRY)
    return [None] * len(expired)

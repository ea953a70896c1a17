"""Takes runs away from workers that have stopped renewing their leases."""

import functools
from collections.abc import Sequence

import structlog
from prometheus_client import Counter

from runstead.internal.postgres import ALL_ORGS, Query
from runstead.run_api.calls.amend import abandon_running_calls
from runstead.run_api.endings import transitions
from runstead.run_api.leases.attempts import end_attempt
from runstead.run_api.ledger import Change, Ledger, LockedRun, RunKey

log = structlog.get_logger()

_BATCH = 100

_EXPIRED = Query("SELECT org_id, run_id::text FROM leases WHERE expires_at < now() ORDER BY expires_at LIMIT :limit")

_TAKEOVERS = Counter("runstead_takeovers", "Leases that expired.")


async def sweep_leases(ledger: Ledger) -> bool:
    """Returns whether there may be more."""
    async with ledger.database.transaction(ALL_ORGS) as transaction:
        keys = [RunKey(*row) for row in await transaction.fetch(_EXPIRED, limit=_BATCH)]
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

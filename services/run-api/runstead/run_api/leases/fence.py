"""Keeps out a worker that does not own the run's lease, or no longer does. Time is the database's."""

import hmac
from datetime import timedelta

from sqlalchemy import func, or_, select

from runstead.internal.postgres import Query, Transaction, matching
from runstead.internal.refusals import Code, Refusal
from runstead.internal.v1.lease_pb2 import Fence
from runstead.run_api.leases.tables import attempts, leases
from runstead.run_api.ledger import LockedRun, RunKey
from runstead.run_api.ledger.tables import agent_runs, of_run, same_run

# The share lock keeps the lease from being ended until the transaction is over. Renewals do not wait for it.
_LEASED_THREAD = Query(
    select(agent_runs.c.thread_key)
    .join_from(leases, agent_runs, same_run(agent_runs, leases))
    .where(of_run(leases), matching(leases.c.attempt, leases.c.token), leases.c.expires_at > func.clock_timestamp())
    .with_for_update(read=True, key_share=True, of=leases)
)

# How long code that a graph has left running in the background keeps the use of the store.
_AFTERWARDS = timedelta(hours=1)
_HAS_JUST_RESTED = Query(
    select(attempts.c.attempt).where(
        of_run(attempts),
        matching(attempts.c.attempt, attempts.c.token),
        or_(attempts.c.outcome == "succeeded", attempts.c.outcome == "paused"),
        attempts.c.ended_at > func.clock_timestamp() - _AFTERWARDS,
    )
)


def key_of(fence: Fence) -> RunKey:
    return RunKey(fence.org_id, fence.run_id)


def has_live_lease(run: LockedRun, token: bytes) -> bool:
    return run.lease is not None and hmac.compare_digest(run.lease.token, token) and run.lease.is_live


def owns_lease(run: LockedRun, fence: Fence) -> bool:
    return run.attempt == fence.attempt and has_live_lease(run, fence.token)


async def check_fence(transaction: Transaction, fence: Fence) -> str:
    """For calls that do not lock the run. Returns the key of its thread."""
    thread_key: str | None = await transaction.scalar(
        _LEASED_THREAD, **key_of(fence)._asdict(), attempt=fence.attempt, token=fence.token
    )
    if thread_key is None:
        raise Refusal(Code.LEASE_LOST, "this worker does not hold the run")
    return thread_key


async def check_fence_or_afterwards(transaction: Transaction, fence: Fence) -> None:
    """Also lets in an attempt that has lately succeeded or paused. No other attempt will repeat what it was doing."""
    given = {**key_of(fence)._asdict(), "attempt": fence.attempt, "token": fence.token}
    if not (await transaction.scalar(_LEASED_THREAD, **given) or await transaction.scalar(_HAS_JUST_RESTED, **given)):
        raise Refusal(Code.LEASE_LOST, "this worker does not hold the run")

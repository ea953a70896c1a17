"""Keeps out a worker that does not hold the run, or no longer does. Time is the database's."""

import hmac

from runstead.internal.postgres import Query, Transaction
from runstead.internal.refusals import Code, Refusal
from runstead.internal.v1.lease_pb2 import Fence
from runstead.run_api.ledger import LockedRun, RunKey

# The share lock keeps the lease from being ended until the transaction is over. Renewals do not wait for it.
_HELD = Query("""
    SELECT thread_key::text FROM leases JOIN agent_runs USING (org_id, run_id)
    WHERE org_id = :org_id AND run_id = :run_id AND leases.attempt = :attempt AND token = :token
      AND expires_at > clock_timestamp()
    FOR KEY SHARE OF leases
""")


def key_of(fence: Fence) -> RunKey:
    return RunKey(fence.org_id, fence.run_id)


def has_live_lease(run: LockedRun, token: bytes) -> bool:
    return run.lease is not None and hmac.compare_digest(run.lease.token, token) and run.lease.is_live


def holds(run: LockedRun, fence: Fence) -> bool:
    return run.attempt == fence.attempt and has_live_lease(run, fence.token)


async def check_fence(transaction: Transaction, fence: Fence) -> str:
    """For calls that do not lock the run. Returns the key of its thread."""
    thread_key: str | None = await transaction.scalar(
        _HELD, **key_of(fence)._asdict(), attempt=fence.attempt, token=fence.token
    )
    if thread_key is None:
        raise Refusal(Code.LEASE_LOST, "this worker does not hold the run")
    return thread_key

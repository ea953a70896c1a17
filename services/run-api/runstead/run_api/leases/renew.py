"""Heartbeats. They lock no run, so a slow commit cannot delay them."""

from collections.abc import Sequence

from runstead.internal.postgres import ALL_ORGS, Database, Query, Row
from runstead.internal.v1.lease_pb2 import Fence, Renewal
from runstead.run_api.leases.fence import key_of
from runstead.run_api.ledger import key_columns

# A locked lease is being ended, or renewed by a repeat of this call.
_RENEW = Query("""
    WITH live AS MATERIALIZED (
        SELECT org_id, run_id
        FROM unnest(
            CAST(:org_ids AS text[]), CAST(:run_ids AS uuid[]), CAST(:attempts AS int[]), CAST(:tokens AS bytea[])
        ) AS fence (org_id, run_id, attempt, token)
        JOIN leases USING (org_id, run_id, attempt, token)
        WHERE expires_at > clock_timestamp() FOR NO KEY UPDATE OF leases SKIP LOCKED
    )
    UPDATE leases SET expires_at = clock_timestamp() + make_interval(secs => :seconds)
    FROM live JOIN agent_runs AS run USING (org_id, run_id)
    WHERE (leases.org_id, leases.run_id) = (live.org_id, live.run_id)
    RETURNING leases.run_id, leases.attempt, run.cancel_requested
""")

_EXPIRE = Query("""
    WITH silent AS MATERIALIZED (
        SELECT org_id, run_id FROM leases
        WHERE worker_id = :worker_id AND expires_at < now() + make_interval(secs => :seconds)
        FOR NO KEY UPDATE SKIP LOCKED
    )
    UPDATE leases SET expires_at = least(expires_at, now())
    FROM silent WHERE (leases.org_id, leases.run_id) = (silent.org_id, silent.run_id)
    RETURNING leases.org_id, leases.run_id, worker_id
""")


async def expire_leases_of(database: Database, worker_id: str, ending_within_seconds: float) -> list[Row]:
    async with database.transaction(ALL_ORGS, durable=False) as transaction:
        return await transaction.fetch(_EXPIRE, worker_id=worker_id, seconds=ending_within_seconds)


async def renew_leases(database: Database, fences: Sequence[Fence], lease_seconds: float) -> list[Renewal]:
    # If a crash loses a renewal, the lease only ends sooner.
    async with database.transaction({fence.org_id for fence in fences}, durable=False) as transaction:
        rows = await transaction.fetch(
            _RENEW,
            **key_columns([key_of(fence) for fence in fences]),
            attempts=[fence.attempt for fence in fences],
            tokens=[fence.token for fence in fences],
            seconds=lease_seconds,
        )
    return [Renewal(**row) for row in rows]

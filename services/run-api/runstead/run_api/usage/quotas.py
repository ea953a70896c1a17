"""Setting quotas, and finding how much room they leave."""

import re
from collections.abc import Collection
from decimal import Decimal

from runstead.internal.limits import invalid
from runstead.internal.postgres import Query, Transaction
from runstead.run_api.ledger import Change
from runstead.v1.usage_service_pb2 import Quota, SetQuotaRequest

_LIMITS = "max_running, max_queued, trim_scale(monthly_cost_usd)::text AS monthly_cost_usd"

_READ = Query(f"SELECT {_LIMITS} FROM quotas WHERE org_id = :org_id")

_REPLACE = Query(f"""
    INSERT INTO quotas VALUES (:org_id, :max_running, :max_queued, :monthly_cost_usd)
    ON CONFLICT (org_id) DO UPDATE SET max_running = excluded.max_running, max_queued = excluded.max_queued,
                                       monthly_cost_usd = excluded.monthly_cost_usd
    RETURNING {_LIMITS}
""")

_LOCK = Query("SELECT FROM quotas WHERE org_id = ANY(:org_ids) ORDER BY org_id FOR UPDATE")

_ROOM_TO_RUN = Query("""
    SELECT org_id, max_running - (SELECT count(*) FROM leases WHERE org_id = quotas.org_id)
    FROM quotas WHERE org_id = ANY(:org_ids) AND max_running IS NOT NULL
""")

_ROOM_TO_QUEUE = Query("""
    SELECT org_id, max_queued - (SELECT count(*) FROM agent_runs WHERE org_id = quotas.org_id AND status = 'queued')
    FROM quotas WHERE org_id = ANY(:org_ids) AND max_queued IS NOT NULL
""")


async def read_quota(transaction: Transaction, org_id: str) -> Quota:
    limits = await transaction.first(_READ, org_id=org_id)
    return Quota(org_id=org_id, **limits) if limits else Quota(org_id=org_id)


async def set_quota(change: Change, actor: str, request: SetQuotaRequest) -> Quota:
    if min(request.max_running, request.max_queued) < 0:
        raise invalid("max_running and max_queued must not be negative")
    budgeted = request.HasField("monthly_cost_usd")
    if budgeted and not re.fullmatch(r"[0-9]{1,15}(\.[0-9]{1,15})?", request.monthly_cost_usd):
        raise invalid('monthly_cost_usd must be a decimal string, such as "250.00"')
    [limits] = await change.sql.fetch(
        _REPLACE,
        org_id=request.org_id,
        max_running=request.max_running if request.HasField("max_running") else None,
        max_queued=request.max_queued if request.HasField("max_queued") else None,
        monthly_cost_usd=Decimal(request.monthly_cost_usd) if budgeted else None,
    )
    change.audit(request.org_id, actor, "quota.set", dict(limits))
    change.hint.work = True
    return Quota(org_id=request.org_id, **limits)


async def room_to_run(change: Change, org_ids: Collection[str]) -> dict[str, int]:
    return await _room(change, _ROOM_TO_RUN, list(org_ids))


async def room_to_queue(change: Change, org_ids: Collection[str]) -> dict[str, int]:
    return await _room(change, _ROOM_TO_QUEUE, list(org_ids))


async def _room(change: Change, count: Query, org_ids: list[str]) -> dict[str, int]:
    """The count is a statement of its own, so that it sees what the lock's last holder committed."""
    if not org_ids:
        return {}
    await change.sql.fetch(_LOCK, org_ids=org_ids)
    return {row[0]: row[1] for row in await change.sql.fetch(count, org_ids=org_ids)}

"""Setting quotas, and finding how much room they leave."""

import re
from collections.abc import Collection
from decimal import Decimal

from sqlalchemy import any_, bindparam, select

from runstead.internal.limits import invalid
from runstead.internal.postgres import Query, Transaction, bulk_insert, matching
from runstead.run_api.ledger import Change
from runstead.run_api.usage.records import as_decimal_text
from runstead.run_api.usage.tables import quotas
from runstead.v1.usage_service_pb2 import Quota, SetQuotaRequest

_LIMITS = (
    quotas.c.max_running,
    quotas.c.max_queued,
    as_decimal_text(quotas.c.monthly_cost_usd).label("monthly_cost_usd"),
)

_READ = Query(select(*_LIMITS).where(matching(quotas.c.org_id)))
_REPLACE = bulk_insert(quotas, on_conflict="replace")

_LOCK = Query(
    select(quotas.c.org_id)
    .where(quotas.c.org_id == any_(bindparam("org_ids")))
    .order_by(quotas.c.org_id)
    .with_for_update()
)

_ROOM_TO_RUN = Query("""
    SELECT org_id, max_running - (SELECT count(*) FROM leases WHERE org_id = quotas.org_id)
    FROM quotas WHERE org_id = ANY(:org_ids) AND max_running IS NOT NULL
""")

_ROOM_TO_QUEUE = Query("""
    SELECT org_id, max_queued - (
        SELECT count(*) FROM agent_runs WHERE org_id = quotas.org_id AND (status = 'queued' AND NOT is_parked) IS TRUE
    )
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
    change.sql.defer(
        _REPLACE,
        org_id=request.org_id,
        max_running=request.max_running if request.HasField("max_running") else None,
        max_queued=request.max_queued if request.HasField("max_queued") else None,
        monthly_cost_usd=Decimal(request.monthly_cost_usd) if budgeted else None,
    )
    [limits] = await change.sql.fetch(_READ, org_id=request.org_id)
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

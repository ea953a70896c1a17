"""The log of deliveries: listing them, resending one, and removing the old ones."""

import uuid
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, bindparam, select

from runstead.internal.enum_names import EnumNames
from runstead.internal.identity import Caller
from runstead.internal.limits import check_page_size, check_text, invalid
from runstead.internal.postgres import ALL_ORGS, Database, Query, QueryVariants, Row, Transaction, matching
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.ledger import Change
from runstead.run_api.ledger.ids import parse_id
from runstead.run_api.webhooks.tables import deliveries
from runstead.v1 import webhook_service_pb2 as api

_STATUS = EnumNames(api.DeliveryStatus.DESCRIPTOR)
_LAST_ID = str(uuid.UUID(int=2**128 - 1))
_PRUNED_AT_ONCE = 1000


def _page(filters: Sequence[str]) -> Select[Any]:
    wanted = matching(deliveries.c.org_id, *(deliveries.c[name] for name in filters))
    older = select(deliveries).where(wanted, deliveries.c.delivery_id < bindparam("before"))
    return older.order_by(deliveries.c.delivery_id.desc()).limit(bindparam("limit"))


_PAGE = QueryVariants(_page, ("webhook", "run_id", "status"), replan=True)

_RESEND = Query("""
    UPDATE deliveries SET status = 'pending', due_at = now(), try_id = NULL, tries_made = 0, ended_at = NULL
    WHERE org_id = :org_id AND delivery_id = :delivery_id RETURNING *
""")

_PRUNE = Query(f"""
    WITH old AS MATERIALIZED (
        SELECT org_id, delivery_id FROM deliveries WHERE ended_at < now() - interval '30 days'
        ORDER BY ended_at LIMIT {_PRUNED_AT_ONCE} FOR UPDATE SKIP LOCKED
    )
    DELETE FROM deliveries USING old WHERE (deliveries.org_id, deliveries.delivery_id) = (old.org_id, old.delivery_id)
    RETURNING true
""")


async def list_deliveries(
    transaction: Transaction, org_id: str, request: api.ListDeliveriesRequest
) -> api.ListDeliveriesResponse:
    if request.status and not _STATUS.name(request.status):
        raise invalid(f"status must be one of {', '.join(_STATUS.all)}")
    given = {
        "webhook": check_text("webhook", request.webhook),
        "run_id": request.run_id and parse_id("run_id", request.run_id, Code.INVALID_REQUEST),
        "status": _STATUS.name(request.status),
    }
    filters = {name: value for name, value in given.items() if value}
    before = parse_id("page_token", request.page_token or _LAST_ID, Code.INVALID_REQUEST)
    size = check_page_size(request.page_size, default=50, most=200)
    rows = await transaction.fetch(_PAGE.using(filters), **filters, org_id=org_id, before=before, limit=size + 1)
    token = rows[size - 1]["delivery_id"] if len(rows) > size else None
    return api.ListDeliveriesResponse(deliveries=map(_delivery, rows[:size]), next_page_token=token)


async def resend_delivery(change: Change, caller: Caller, delivery_id: str) -> api.Delivery:
    delivery_id = parse_id("delivery_id", delivery_id, Code.NOT_FOUND)
    row = await change.sql.first(_RESEND, org_id=caller.org_id, delivery_id=delivery_id)
    if row is None:
        raise Refusal(Code.NOT_FOUND, "there is nothing with that delivery_id")
    details = {name: row[name] for name in ("delivery_id", "webhook", "run_id", "event")}
    change.audit(caller.org_id, caller.subject, "webhook.resent", details)
    change.hint.deliveries = True
    return _delivery(row)


async def prune_deliveries(database: Database) -> None:
    pruned = _PRUNED_AT_ONCE
    while pruned == _PRUNED_AT_ONCE:
        async with database.transaction(ALL_ORGS, durable=False) as transaction:
            pruned = len(await transaction.fetch(_PRUNE))


def _delivery(row: Row) -> api.Delivery:
    return api.Delivery(
        **{name: row[name] for name in ("delivery_id", "webhook", "run_id", "event", "sequence", "created_at")},
        status=_STATUS.number(row["status"]),
        tries=map(api.DeliveryTry.FromString, row["tries"]),
        next_try_at=row["due_at"],
    )

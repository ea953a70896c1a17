"""Sensitive actions, written in the transaction that does them and kept until the audit log has them.

Each owner's migration creates its own `outbox` table.
"""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from prometheus_client import Gauge
from sqlalchemy import TIMESTAMP, Column, FetchedValue, LargeBinary, MetaData, Table, Text, Uuid, func, select

from runstead.internal.limits import dump_json
from runstead.internal.notifier import Notifier
from runstead.internal.postgres import ALL_ORGS, Database, Query, Transaction, bulk_insert, for_each
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import outbox_pb2, outbox_pb2_grpc

_BATCH_BYTES = 512 * 1024  # NATS takes 1 MiB

outbox = Table(
    "outbox",
    MetaData(),
    Column("org_id", Text, primary_key=True),
    Column("action_id", Uuid, primary_key=True),
    Column("action", LargeBinary, nullable=False),
    Column("created_at", TIMESTAMP(timezone=True), FetchedValue(), nullable=False),
    Column("due_at", TIMESTAMP(timezone=True), FetchedValue(), nullable=False),
)

_INSERT = bulk_insert(outbox)

_TAKE = Query("""
    WITH due AS MATERIALIZED (
        SELECT org_id, action_id, due_at, octet_length(action) AS bytes FROM outbox
        WHERE due_at <= now() ORDER BY due_at LIMIT 500 FOR UPDATE SKIP LOCKED
    ), sized AS (
        SELECT *, sum(bytes) OVER (ORDER BY due_at, action_id) - bytes AS bytes_before FROM due
    ), taken AS (
        UPDATE outbox SET due_at = now() + interval '3 seconds' FROM sized
        WHERE (outbox.org_id, outbox.action_id) = (sized.org_id, sized.action_id) AND bytes_before < :bytes
        RETURNING outbox.action, outbox.created_at
    )
    SELECT action FROM taken ORDER BY created_at
""")

_CONFIRM = for_each(list(outbox.primary_key), outbox.delete())

_BACKLOG = Query(
    select(func.count(), func.coalesce(func.extract("epoch", func.now() - func.min(outbox.c.created_at)), 0))
)

_DEPTH = Gauge("runstead_outbox_depth", "Sensitive actions that the audit log has not confirmed.")
_LAG = Gauge("runstead_outbox_lag_seconds", "The age of the oldest of them, which is the audit log's lag.")


def add_action(
    transaction: Transaction,
    *,
    source: str,
    org_id: str,
    actor: str,
    action: str,
    details: Mapping[str, Any],
    at: datetime | None = None,
    run_id: str = "",
    manifest_fingerprint: str | None = None,
) -> None:
    key = outbox_pb2.ActionKey(org_id=org_id, source=source, action_id=str(uuid.uuid4()))
    message = outbox_pb2.SensitiveAction(
        key=key,
        actor=actor,
        action=action,
        run_id=run_id,
        manifest_fingerprint=manifest_fingerprint or "",
        details_json=dump_json(details),
    )
    message.at.FromDatetime(at or datetime.now(UTC))
    transaction.defer(_INSERT, org_id=org_id, action_id=key.action_id, action=message.SerializeToString())


class OutboxServicer(outbox_pb2_grpc.OutboxServiceServicer):
    """`notifier` must be notified after a commit that added actions."""

    def __init__(self, database: Database, notifier: Notifier) -> None:
        self._database = database
        self._notifier = notifier

    async def TakeActions(self, request: outbox_pb2.TakeActionsRequest, _: Context) -> outbox_pb2.TakeActionsResponse:
        actions = await self._notifier.long_poll(self._take, min(request.wait_seconds, 5))
        return outbox_pb2.TakeActionsResponse(actions=actions)

    async def ConfirmActions(
        self, request: outbox_pb2.ConfirmActionsRequest, _: Context
    ) -> outbox_pb2.ConfirmActionsResponse:
        async with self._database.transaction({key.org_id for key in request.keys}, durable=False) as transaction:
            for key in request.keys:
                transaction.defer(_CONFIRM, org_id=key.org_id, action_id=key.action_id)
        return outbox_pb2.ConfirmActionsResponse()

    async def measure(self) -> None:
        async with self._database.transaction(ALL_ORGS) as transaction:
            [(depth, lag_seconds)] = await transaction.fetch(_BACKLOG)
        _DEPTH.set(depth)
        _LAG.set(lag_seconds)

    async def _take(self) -> list[outbox_pb2.SensitiveAction]:
        async with self._database.transaction(ALL_ORGS, durable=False) as transaction:
            rows = await transaction.fetch(_TAKE, bytes=_BATCH_BYTES)
        return [outbox_pb2.SensitiveAction.FromString(row["action"]) for row in rows]

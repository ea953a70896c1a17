"""Appending sensitive actions to their orgs' chains, each once, however often and to whichever replica it is sent."""

from collections.abc import Collection, Iterable
from typing import Any

import asyncpg
import structlog
from prometheus_client import Counter
from sqlalchemy import func, literal_column, select
from sqlalchemy.dialects import postgresql

from runstead.audit.entries import Key, chain_hash, columns_of
from runstead.audit.schema import audit_logs, chains, last_sequence
from runstead.internal.postgres import Database, Query, Transaction, bulk_insert, bulk_update, unnest
from runstead.internal.rpc.server import Context
from runstead.internal.v1.outbox_pb2 import FindRecordedRequest, FindRecordedResponse, SensitiveAction
from runstead.internal.v1.outbox_pb2_grpc import ReceiptServiceServicer

log = structlog.get_logger()

_ACTIONS = Counter("runstead_audit_actions", "Sensitive actions received, by what became of them.", ["outcome"])

# In order of org, so that two writers cannot deadlock. A forged entry past the end must not block real ones.
_ORGS = unnest(chains.c.org_id)
_LOCK_CHAINS = Query(
    postgresql.insert(chains)
    .from_select([chains.c.org_id], select(_ORGS).order_by(_ORGS.c.org_id))
    .on_conflict_do_update(index_elements=chains.primary_key, set_={"length": chains.c.length})
    .returning(
        chains.c.org_id, chains.c.head, func.greatest(chains.c.length, last_sequence(literal_column("chains.org_id")))
    )
)

_RECORDED = Query("""
    SELECT key.* FROM unnest(CAST(:org_ids AS text[]), CAST(:sources AS text[]), CAST(:action_ids AS uuid[]))
        AS key (org_id, source, action_id),
    LATERAL (
        SELECT FROM audit_logs WHERE (org_id, source, action_id) = (key.org_id, key.source, key.action_id) LIMIT 1
    ) AS entry
""")

_APPEND = bulk_insert(audit_logs)
_ADVANCE = bulk_update(chains, [chains.c.length, chains.c.head])


class ReceiptServicer(ReceiptServiceServicer):
    """Tells the dispatcher which actions their outboxes may forget."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def FindRecorded(self, request: FindRecordedRequest, _: Context) -> FindRecordedResponse:
        asked = {key: given for given in request.keys if (key := Key.parse(given))}
        async with self._database.transaction({key.org_id for key in asked}) as transaction:
            found = await _recorded(transaction, asked)
        return FindRecordedResponse(keys=[given for key, given in asked.items() if key in found])


async def record(database: Database, actions: Iterable[SensitiveAction]) -> None:
    entries: dict[Key, dict[str, Any]] = {}
    for action in actions:
        if key := Key.parse(action.key):
            entries.setdefault(key, key._asdict() | columns_of(action))
        else:
            log.warning("dropped an action without a valid key")
            _ACTIONS.labels("dropped").inc()
    if entries:
        await _append_or_split(database, entries)


async def _append_or_split(database: Database, entries: dict[Key, dict[str, Any]]) -> None:
    """An entry that the database refuses stays in its outbox, and the others go in without it."""
    try:
        async with database.transaction({key.org_id for key in entries}) as transaction:
            appended = await _append(transaction, entries)
    except (asyncpg.DataError, asyncpg.IntegrityConstraintViolationError) as error:
        items = list(entries.items())
        if middle := len(items) // 2:
            await _append_or_split(database, dict(items[:middle]))
            await _append_or_split(database, dict(items[middle:]))
        else:
            [key] = entries
            log.error("an action was refused", org_id=key.org_id, action_id=key.action_id, cause=error.sqlstate)
            _ACTIONS.labels("refused").inc()
    else:
        _ACTIONS.labels("recorded").inc(appended)
        _ACTIONS.labels("repeated").inc(len(entries) - appended)


async def _append(transaction: Transaction, entries: dict[Key, dict[str, Any]]) -> int:
    chains = await transaction.fetch(_LOCK_CHAINS, org_ids=list({key.org_id for key in entries}))
    ends = {org_id: (head, length) for org_id, head, length in chains}
    # Only a statement that starts after the lock sees what its last holder wrote.
    repeated = await _recorded(transaction, entries)
    for key, columns in entries.items():
        if key in repeated:
            continue
        head, length = ends[key.org_id]
        entry = columns | {"sequence": length + 1}
        head, length = ends[key.org_id] = chain_hash(head, entry), length + 1
        transaction.defer(_APPEND, **entry, hash=head)
        transaction.defer(_ADVANCE, org_id=key.org_id, length=length, head=head)
    return len(entries) - len(repeated)


async def _recorded(transaction: Transaction, keys: Collection[Key]) -> set[Key]:
    rows = await transaction.fetch(
        _RECORDED,
        org_ids=[key.org_id for key in keys],
        sources=[key.source for key in keys],
        action_ids=[key.action_id for key in keys],
    )
    return {Key(*row) for row in rows}

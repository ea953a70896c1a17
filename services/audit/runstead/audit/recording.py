"""Appending sensitive actions to their orgs' chains, each once, however often and to whichever replica it is sent."""

from collections.abc import Collection, Iterable
from typing import Any

import asyncpg
import structlog
from prometheus_client import Counter

from runstead.audit.entries import Key, chain_hash, columns_of
from runstead.internal.postgres import Database, Query, Transaction, insert, update
from runstead.internal.v1.outbox_pb2 import SensitiveAction

log = structlog.get_logger()

_ACTIONS = Counter("runstead_audit_actions", "Sensitive actions received, by what became of them.", ["outcome"])

# In order of org, so that two writers cannot deadlock. A forged entry past the end must not hold up real ones.
_LOCK_CHAINS = Query("""
    INSERT INTO chains (org_id) SELECT org_id FROM unnest(CAST(:org_ids AS text[])) AS org_id ORDER BY org_id
    ON CONFLICT (org_id) DO UPDATE SET length = chains.length
    RETURNING org_id, head, greatest(length, (SELECT max(sequence) FROM audit_logs WHERE org_id = chains.org_id))
""")

_RECORDED = Query("""
    SELECT key.* FROM unnest(CAST(:org_ids AS text[]), CAST(:sources AS text[]), CAST(:action_ids AS uuid[]))
        AS key (org_id, source, action_id),
    LATERAL (
        SELECT FROM audit_logs WHERE (org_id, source, action_id) = (key.org_id, key.source, key.action_id) LIMIT 1
    ) AS entry
""")

_APPEND = insert(
    "audit_logs",
    {
        "org_id": "text",
        "sequence": "bigint",
        "source": "text",
        "action_id": "uuid",
        "at": "timestamptz",
        "actor": "text",
        "action": "text",
        "run_id": "uuid",
        "manifest_fingerprint": "bytea",
        "details": "text",
        "hash": "bytea",
    },
)
_ADVANCE = update("chains", {"org_id": "text", "length": "bigint", "head": "bytea"}, key=["org_id"])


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


async def recorded(database: Database, keys: Collection[Key]) -> set[Key]:
    async with database.transaction({key.org_id for key in keys}) as transaction:
        return await _recorded(transaction, keys)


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
            log.error("an action was refused", org_id=key.org_id, action_id=str(key.action_id), cause=error.sqlstate)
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

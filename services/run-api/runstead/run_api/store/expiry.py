"""Items' times to live. An item is hidden as soon as its time is up, so the sweep only frees its space."""

import math
import time
from collections.abc import Sequence

from runstead.internal.limits import invalid
from runstead.internal.postgres import ALL_ORGS, Database, Query, Row, Transaction
from runstead.internal.project.store import MAX_TTL_SECONDS

_BATCH = 500

# An item that is locked is being written or refreshed already.
_REFRESH = Query("""
    WITH free AS MATERIALIZED (
        SELECT found.*
        FROM unnest(CAST(:namespaces AS text[]), CAST(:keys AS text[])) AS seen (namespace, key), LATERAL (
            SELECT org_id, namespace, key, replay_id FROM store_items
            WHERE org_id = :org_id AND namespace = seen.namespace AND key = seen.key AND replay_id = :replay_id
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS found
    )
    UPDATE store_items AS item SET expires_at = statement_timestamp() + ttl_seconds * interval '1 second' FROM free
    WHERE (item.org_id, item.namespace, item.key, item.replay_id)
        = (free.org_id, free.namespace, free.key, free.replay_id)
""")

# A replay's expired row stays until the replay is erased, or the org's item would show through again.
_SWEEP = Query(f"""
    WITH expired AS MATERIALIZED (
        SELECT org_id, namespace, key, replay_id FROM store_items WHERE expires_at <= now() AND replay_id = ''
        ORDER BY expires_at LIMIT {_BATCH} FOR UPDATE SKIP LOCKED
    )
    DELETE FROM store_items AS item USING expired
    WHERE (item.org_id, item.namespace, item.key, item.replay_id)
        = (expired.org_id, expired.namespace, expired.key, expired.replay_id)
    RETURNING true
""")


def check_ttl(seconds: float) -> None:
    if not 0 < seconds <= MAX_TTL_SECONDS:
        raise invalid("a time to live must be more than 0, and at most 100 years")


async def refresh(transaction: Transaction, rows: Sequence[Row], *, org_id: str, replay_id: str) -> None:
    """Start the time to live of items that were read again. A replay does so only for its own."""
    if mortal := [row for row in rows if row["ttl_seconds"]]:
        namespaces, keys = [row["namespace"] for row in mortal], [row["key"] for row in mortal]
        await transaction.fetch(_REFRESH, org_id=org_id, replay_id=replay_id, namespaces=namespaces, keys=keys)


class Sweeper:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._swept_at = -math.inf

    async def sweep_if_due(self, every_seconds: float) -> None:
        if time.monotonic() - self._swept_at < every_seconds:
            return
        while True:
            async with self._database.transaction(ALL_ORGS, durable=False) as transaction:
                if len(await transaction.fetch(_SWEEP)) < _BATCH:
                    break
        self._swept_at = time.monotonic()

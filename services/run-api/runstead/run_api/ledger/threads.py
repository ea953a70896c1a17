"""The rows of `threads`. Whoever locks a thread can add runs to it, or erase it."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import null, select

from runstead.internal.limits import check_size, dump_json
from runstead.internal.postgres import Query, Transaction, bulk_insert, unnest
from runstead.run_api.ledger.tables import of_thread, threads

_MAX_METADATA_BYTES = 64 * 1024

_NAMED = unnest(threads.c.org_id, threads.c.thread_id)
_LOCK = Query(
    select(threads)
    .join_from(_NAMED, threads, (threads.c.org_id == _NAMED.c.org_id) & (threads.c.thread_id == _NAMED.c.thread_id))
    .order_by(threads.c.thread_key)
    .with_for_update(key_share=True, of=threads)
)

_SAVE = bulk_insert(threads, on_conflict="replace")
_ERASE_METADATA = Query(threads.update().where(of_thread(threads)).values(metadata=null()))


@dataclass(kw_only=True)
class Thread:
    org_id: str
    thread_key: str
    last_run_id: str
    thread_id: str
    agent: str
    created_by: str
    metadata: str | None = None
    changed_at: datetime | None = None
    stages_swept: int | None = 0  # None in a thread that format 1 made, until it is changed
    ttl: timedelta | None = None
    expires_at: datetime | None = None
    visibility: Literal["unlisted", "deleted"] | None = None
    branched_from: str | None = None

    def add_metadata(self, added: Mapping[str, Any]) -> None:
        if added:
            merged = dump_json({**json.loads(self.metadata or "{}"), **added})
            self.metadata = check_size("a thread's metadata", merged, _MAX_METADATA_BYTES)

    def mark_changed(self, now: datetime) -> None:
        """By anything but a run. Its time to live starts again, and so does its age for retention."""
        self.changed_at, self.stages_swept = now, 0
        self.renew(now)

    def renew(self, now: datetime) -> None:
        """The thread has been used, so its time to live starts again."""
        self.expires_at = now + self.ttl if self.ttl else None


async def lock_threads(transaction: Transaction, names: Collection[tuple[str, str]]) -> list[Thread]:
    """Lock those that exist, each named by its org and its `thread_id`."""
    if not names:
        return []
    org_ids, thread_ids = zip(*names, strict=True)
    return [Thread(**row) for row in await transaction.fetch(_LOCK, org_ids=org_ids, thread_ids=thread_ids)]


def save_thread(transaction: Transaction, thread: Thread) -> None:
    transaction.defer(_SAVE, **vars(thread))


async def erase_metadata(transaction: Transaction, org_id: str, thread_key: str) -> None:
    await transaction.fetch(_ERASE_METADATA, org_id=org_id, thread_key=thread_key)

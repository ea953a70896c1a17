"""The rows of `threads`. Whoever locks a thread can add runs to it, or erase it."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import select

from runstead.internal.postgres import Query, Transaction, bulk_insert, unnest
from runstead.run_api.ledger.tables import threads

_NAMED = unnest(threads.c.org_id, threads.c.thread_id)
_LOCK = Query(
    select(threads)
    .join_from(_NAMED, threads, (threads.c.org_id == _NAMED.c.org_id) & (threads.c.thread_id == _NAMED.c.thread_id))
    .order_by(threads.c.thread_key)
    .with_for_update(key_share=True, of=threads)
)

_SAVE = bulk_insert(threads, on_conflict="replace")


@dataclass(kw_only=True)
class Thread:
    org_id: str
    thread_key: str
    last_run_id: str
    thread_id: str
    agent: str
    created_by: str


async def lock_threads(transaction: Transaction, names: Collection[tuple[str, str]]) -> list[Thread]:
    """Lock those that exist, each named by its org and its `thread_id`."""
    if not names:
        return []
    org_ids, thread_ids = zip(*names, strict=True)
    return [Thread(**row) for row in await transaction.fetch(_LOCK, org_ids=org_ids, thread_ids=thread_ids)]


def save_thread(transaction: Transaction, thread: Thread) -> None:
    transaction.defer(_SAVE, **vars(thread))

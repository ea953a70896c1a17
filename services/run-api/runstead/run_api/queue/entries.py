"""Runs entering and leaving `run_queue`."""

from datetime import timedelta

from runstead.internal.postgres import BulkWrite, Query, insert
from runstead.run_api.ledger import Change, LockedRun, RunKey, Status

_KEY = {"org_id": "text", "run_id": "uuid"}
_SAME_RUN = "(run_queue.org_id, run_queue.run_id) = (new.org_id, new.run_id)"

_ENQUEUE = insert("run_queue", {**_KEY, "due_at": "timestamptz"}, key=list(_KEY), on_conflict="DO NOTHING")
_DEQUEUE = BulkWrite(f"DELETE FROM run_queue USING {{rows}} WHERE {_SAME_RUN}", _KEY)
_TAKE_BACK = BulkWrite(f"UPDATE run_queue SET offer_id = NULL, offered_at = NULL FROM {{rows}} WHERE {_SAME_RUN}", _KEY)

_OLDEST_UNFINISHED = Query("""
    SELECT run_id::text, status FROM agent_runs
    WHERE org_id = :org_id AND thread_key = :thread_key AND run_id <> :ended AND finished_at IS NULL
    ORDER BY run_id LIMIT 1
""")


def enqueue(change: Change, key: RunKey, delay_seconds: float = 0) -> None:
    change.sql.defer(_ENQUEUE, **key._asdict(), due_at=change.now + timedelta(seconds=delay_seconds))
    change.hint.work = True


def dequeue(change: Change, key: RunKey, *, was_alone: bool = False) -> None:
    change.sql.defer(_DEQUEUE, **key._asdict())
    change.hint.work |= not was_alone  # its org has room for another offer


def take_back_offer(change: Change, key: RunKey) -> None:
    change.sql.defer(_TAKE_BACK, **key._asdict())
    change.hint.work = True


async def enqueue_next_of_thread(change: Change, ended: LockedRun) -> None:
    if not ended.shares_thread:
        return
    row = await change.sql.first(
        _OLDEST_UNFINISHED, org_id=ended.org_id, thread_key=ended.thread_key, ended=ended.run_id
    )
    if row and row["status"] == Status.QUEUED:
        enqueue(change, RunKey(ended.org_id, row["run_id"]))

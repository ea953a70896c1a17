"""Runs entering and leaving `run_queue`."""

from datetime import timedelta

from sqlalchemy import bindparam, null, select

from runstead.internal.postgres import Query, bulk_insert, for_each
from runstead.run_api.ledger import Change, LockedRun, RunKey, Status
from runstead.run_api.ledger.tables import agent_runs, of_thread, run_key
from runstead.run_api.queue.tables import run_queue

_ENQUEUE = bulk_insert(run_queue, on_conflict="skip")
_DEQUEUE = for_each(run_key(run_queue), run_queue.delete())
_TAKE_BACK = for_each(run_key(run_queue), run_queue.update().values(offer_id=null(), offered_at=null()))

_OLDEST_UNFINISHED = Query(
    select(agent_runs.c.run_id, agent_runs.c.status)
    .where(of_thread(agent_runs), agent_runs.c.run_id != bindparam("ended"), agent_runs.c.finished_at.is_(None))
    .order_by(agent_runs.c.run_id)
    .limit(1)
)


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

"""Writes, copies and removes contents, checkpoints and pending writes."""

from typing import Any

from sqlalchemy import ColumnElement, Insert, Table, bindparam, literal, select

from runstead.internal.attachments import detach_content
from runstead.internal.postgres import Query, Transaction, bulk_insert, matching
from runstead.internal.v1.checkpoint_pb2 import Content, SavedCheckpoint, SavedWrite
from runstead.run_api.attachments.rows import ThreadAttachments, attachments_of
from runstead.run_api.checkpoints.tables import checkpoint_writes, checkpoints, contents
from runstead.run_api.ledger import Change, LockedRun
from runstead.run_api.ledger.tables import of_thread

_CONTENT = bulk_insert(contents)
_CHECKPOINT = bulk_insert(checkpoints, on_conflict="replace")
_REPLACING_WRITE = bulk_insert(checkpoint_writes, on_conflict="replace")
_FIRST_WRITE = bulk_insert(checkpoint_writes, on_conflict="skip")

_FORGET = Query(
    checkpoints.delete()
    .where(of_thread(checkpoints))
    .add_cte(checkpoint_writes.delete().where(of_thread(checkpoint_writes)).cte())
)
_DROP_CONTENTS = Query(contents.delete().where(of_thread(contents)))


def _copy(table: Table) -> Insert:
    """Copies what earlier runs of a thread wrote. The copies count as attempt 0 of the run that gets them."""
    changed: dict[str, ColumnElement[Any]] = {
        "thread_key": bindparam("copy"),
        "run_id": bindparam("copy"),
        "attempt": literal(0),
    }
    copies = select(*(changed.get(column.name, column) for column in table.c))
    return table.insert().from_select(
        list(table.c), copies.where(of_thread(table), table.c.run_id < bindparam("run_id"))
    )


_COPY = Query(_copy(checkpoints).add_cte(_copy(contents).cte(), _copy(checkpoint_writes).cte()))


def _copy_whole(table: Table) -> Insert:
    copies = select(*(bindparam("copy") if column.name == "thread_key" else column for column in table.c))
    return table.insert().from_select(list(table.c), copies.where(of_thread(table)))


_COPY_WHOLE = Query(_copy_whole(checkpoints).add_cte(_copy_whole(contents).cte(), _copy_whole(checkpoint_writes).cte()))

_DROP_CHECKPOINTS = Query(
    checkpoints.delete().where(
        of_thread(checkpoints), matching(checkpoints.c.run_id), checkpoints.c.attempt > bindparam("after_attempt")
    )
)
_DROP_WRITES = Query(
    checkpoint_writes.delete().where(of_thread(checkpoint_writes), matching(checkpoint_writes.c.run_id))
)


def save_content(change: Change, run: LockedRun, content: Content) -> None:
    body = attachments_of(change, run).keep(detach_content(content.body))
    change.sql.defer(_CONTENT, **_owner(run), number=content.number, body=body)


def save_checkpoint(change: Change, run: LockedRun, checkpoint: SavedCheckpoint) -> None:
    change.sql.defer(
        _CHECKPOINT,
        **_owner(run),
        namespace=checkpoint.namespace,
        checkpoint_id=checkpoint.checkpoint_id,
        parent_id=checkpoint.parent_id or None,
        attempt=run.attempt,
        created_at=change.now,
        body=checkpoint.body,
        snapshot=checkpoint.snapshot or None,
        has_tasks=checkpoint.has_tasks if checkpoint.snapshot else None,
    )
    run.crashes, run.has_saved = 0, True


def save_write(change: Change, run: LockedRun, write: SavedWrite) -> None:
    change.sql.defer(
        _REPLACING_WRITE if write.index < 0 else _FIRST_WRITE,
        **_owner(run),
        namespace=write.namespace,
        checkpoint_id=write.checkpoint_id,
        task_id=write.task_id,
        index=write.index,
        body=write.body,
    )
    run.has_saved = True


async def forget_thread(transaction: Transaction, org_id: str, thread_key: str) -> None:
    await transaction.fetch(_FORGET, org_id=org_id, thread_key=thread_key)


async def erase_state(transaction: Transaction, org_id: str, thread_key: str) -> None:
    """Also drops the thread's contents. Their numbers will be used again, so every run of it must have been erased."""
    await forget_thread(transaction, org_id, thread_key)
    await transaction.fetch(_DROP_CONTENTS, org_id=org_id, thread_key=thread_key)
    await ThreadAttachments(transaction, org_id, thread_key).erase()


async def drop_checkpoints(change: Change, run: LockedRun, after_attempt: int) -> None:
    """Those that the run's later attempts have saved. Writes name no attempt, so they go only with the whole run."""
    await change.sql.fetch(_DROP_CHECKPOINTS, **_owner(run), after_attempt=after_attempt)
    if not after_attempt:
        await change.sql.fetch(_DROP_WRITES, **_owner(run))


async def copy_history(transaction: Transaction, org_id: str, thread_key: str, copy_key: str) -> None:
    """Give a new thread all of another's state."""
    await transaction.fetch(_COPY_WHOLE, org_id=org_id, thread_key=thread_key, copy=copy_key)
    await ThreadAttachments(transaction, org_id, thread_key).copy_to(copy_key)


async def copy_thread(change: Change, run: LockedRun, new_run_id: str) -> None:
    """Give a run that is the first of its thread the state that `run` found in its own."""
    await change.sql.fetch(_COPY, **_owner(run), copy=new_run_id)
    await attachments_of(change, run).copy_to(new_run_id)


def _owner(run: LockedRun) -> dict[str, str]:
    return {"org_id": run.org_id, "thread_key": run.thread_key, "run_id": run.run_id}

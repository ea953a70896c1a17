"""Writes contents, checkpoints and pending writes."""

from runstead.internal.postgres import Query, insert
from runstead.internal.v1.checkpoint_pb2 import Content, SavedCheckpoint, SavedWrite
from runstead.run_api.ledger import Change, LockedRun

_OWNER = {"org_id": "text", "thread_key": "uuid", "run_id": "uuid"}
_PLACE = {"namespace": "text", "checkpoint_id": "text"}
_CHECKPOINT_KEY = ("org_id", "thread_key", *_PLACE)

_CONTENT = insert("contents", {**_OWNER, "number": "int8", "body": "bytea"})

_CHECKPOINT = insert(
    "checkpoints",
    {**_OWNER, **_PLACE, "parent_id": "text", "attempt": "int", "created_at": "timestamptz", "body": "bytea"},
    key=_CHECKPOINT_KEY,
)

_WRITE_COLUMNS = {**_OWNER, **_PLACE, "task_id": "text", "index": "int", "body": "bytea"}
_WRITE_KEY = (*_CHECKPOINT_KEY, "task_id", "index")
_REPLACING_WRITE = insert("checkpoint_writes", _WRITE_COLUMNS, key=_WRITE_KEY)
_FIRST_WRITE = insert("checkpoint_writes", _WRITE_COLUMNS, key=_WRITE_KEY, on_conflict="DO NOTHING")

_FORGET = Query("""
    WITH writes AS (DELETE FROM checkpoint_writes WHERE org_id = :org_id AND thread_key = :thread_key)
    DELETE FROM checkpoints WHERE org_id = :org_id AND thread_key = :thread_key
""")

# The copies count as attempt 0 of the run that gets them.
_EARLIER = "WHERE org_id = :org_id AND thread_key = :thread_key AND run_id < :run_id"
_COPY = Query(f"""
    WITH contents AS (
        INSERT INTO contents (org_id, thread_key, run_id, number, body)
        SELECT org_id, :copy, :copy, number, body FROM contents {_EARLIER}
    ), writes AS (
        INSERT INTO checkpoint_writes (org_id, thread_key, run_id, namespace, checkpoint_id, task_id, index, body)
        SELECT org_id, :copy, :copy, namespace, checkpoint_id, task_id, index, body FROM checkpoint_writes {_EARLIER}
    )
    INSERT INTO checkpoints (org_id, thread_key, run_id, attempt, created_at, namespace, checkpoint_id, parent_id, body)
    SELECT org_id, :copy, :copy, 0, created_at, namespace, checkpoint_id, parent_id, body FROM checkpoints {_EARLIER}
""")


def save_content(change: Change, run: LockedRun, content: Content) -> None:
    change.sql.defer(_CONTENT, **_owner(run), number=content.number, body=content.body)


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
    )
    run.crashes = 0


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


async def forget_thread(change: Change, run: LockedRun) -> None:
    await change.sql.flush()
    await change.sql.fetch(_FORGET, **_owner(run))


async def copy_thread(change: Change, run: LockedRun, new_run_id: str) -> None:
    """Give a run that is the first of its thread the state that `run` found in its own."""
    await change.sql.flush()
    await change.sql.fetch(_COPY, **_owner(run), copy=new_run_id)


def _owner(run: LockedRun) -> dict[str, str]:
    return {"org_id": run.org_id, "thread_key": run.thread_key, "run_id": run.run_id}

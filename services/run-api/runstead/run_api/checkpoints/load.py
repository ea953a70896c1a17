"""Reads checkpoints and contents, in pages bounded by bytes."""

from collections.abc import Sequence

from runstead.internal.limits import MAX_PAGE_BYTES
from runstead.internal.postgres import Query, Transaction
from runstead.internal.v1.checkpoint_pb2 import Content, ListCheckpointsRequest, SavedCheckpoint, SavedWrite

_WRITES = Query("""
    SELECT namespace, checkpoint_id, task_id, index, body FROM checkpoint_writes
    WHERE org_id = :org_id AND thread_key = :thread_key AND namespace = :namespace AND checkpoint_id = :checkpoint_id
    ORDER BY task_id, index
""")

_CONTENTS = Query("""
    SELECT number, body FROM (
        SELECT number, body, sum(length(body)) OVER (ORDER BY number) - length(body) AS bytes_before
        FROM unnest(CAST(:firsts AS int8[]), CAST(:lasts AS int8[])) AS span (first, last)
        JOIN contents ON org_id = :org_id AND thread_key = :thread_key AND number BETWEEN span.first AND span.last
    ) AS wanted WHERE bytes_before < :bytes ORDER BY number
""")


async def list_checkpoints(
    transaction: Transaction, thread_key: str, request: ListCheckpointsRequest
) -> list[SavedCheckpoint]:
    query = Query(f"""
        SELECT namespace, checkpoint_id, parent_id, body, run_id::text FROM checkpoints
        WHERE org_id = :org_id AND thread_key = :thread_key
          {"AND namespace = :namespace" if request.HasField("namespace") else ""}
          {"AND checkpoint_id = :checkpoint_id" if request.checkpoint_id else ""}
          {"AND checkpoint_id < :before" if request.before else ""}
        ORDER BY checkpoint_id DESC LIMIT :limit
    """)
    thread = {"org_id": request.fence.org_id, "thread_key": thread_key}
    wanted = {"namespace": request.namespace, "checkpoint_id": request.checkpoint_id, "before": request.before}
    page, room = [], MAX_PAGE_BYTES
    for row in await transaction.fetch(query, **thread, **wanted, limit=min(request.limit or 100, 100)):
        writes = await transaction.fetch(_WRITES, **thread, **row)
        page.append(SavedCheckpoint(**row, writes=[SavedWrite(**write) for write in writes]))
        if (room := room - page[-1].ByteSize()) <= 0:
            break
    return page


async def read_contents(
    transaction: Transaction, org_id: str, thread_key: str, spans: Sequence[tuple[int, int]]
) -> list[Content]:
    """The lowest numbers first, and at least one."""
    rows = await transaction.fetch(
        _CONTENTS,
        org_id=org_id,
        thread_key=thread_key,
        firsts=[first for first, _ in spans],
        lasts=[last for _, last in spans],
        bytes=MAX_PAGE_BYTES,
    )
    return [Content(**row) for row in rows]

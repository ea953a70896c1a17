"""Reads threads, each with the status that follows from its runs and its newest checkpoint."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from runstead.internal.containment import contains
from runstead.internal.enum_names import EnumNames
from runstead.internal.identity import Caller, Role
from runstead.internal.limits import MAX_PAGE_BYTES, check_page_size, check_text, invalid
from runstead.internal.postgres import Query, QueryVariants, Row, Transaction
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.checkpoints.states import States
from runstead.run_api.ledger import RunKey
from runstead.run_api.ledger.ids import time_of_id
from runstead.run_api.runs.access import may_read, reads_all_runs
from runstead.run_api.segments.plans import parse_object
from runstead.run_api.waits.pending import read_pending
from runstead.v1 import thread_service_pb2 as api
from runstead.v1.run_pb2 import Pending, RunError

_STATUS = EnumNames(api.ThreadStatus.DESCRIPTOR)
_ORDER = EnumNames(api.ThreadOrder.DESCRIPTOR)
SEARCH_SECONDS = 5
_MAX_THREADS = 1000
_LAST_KEY = str(uuid.UUID(int=2**128 - 1))

_THREADS = """
    SELECT thread.*, current.run_id AS current_run_id, current.status = 'waiting_for_user' AS is_waiting,
           head.checkpoint_id, last.error_code, last.error_message,
           greatest(changed_at, last.created_at, last.finished_at) AS updated_at,
           CASE WHEN current.status <> 'waiting_for_user' THEN 'busy'
                WHEN current.status IS NOT NULL THEN 'interrupted'
                WHEN last.error_code IS NOT NULL AND NOT EXISTS (
                    SELECT FROM run_segments WHERE (org_id, run_id) = (thread.org_id, last_run_id) AND is_hidden
                    OFFSET 0
                ) THEN 'failed'
                WHEN head.has_tasks THEN 'interrupted' ELSE 'idle' END AS status
    FROM threads AS thread
    LEFT JOIN LATERAL (
        SELECT run_id, status FROM agent_runs
        WHERE (org_id, thread_key) = (thread.org_id, thread.thread_key) AND finished_at IS NULL ORDER BY run_id LIMIT 1
    ) AS current ON true
    LEFT JOIN LATERAL (
        SELECT created_at, finished_at, error_code, error_message FROM agent_runs
        WHERE (org_id, run_id) = (thread.org_id, last_run_id) LIMIT 1
    ) AS last ON true
    LEFT JOIN LATERAL (
        SELECT checkpoint_id, has_tasks FROM checkpoints
        WHERE (org_id, thread_key, namespace) = (thread.org_id, thread.thread_key, '')
        ORDER BY checkpoint_id DESC LIMIT 1
    ) AS head ON true
    WHERE thread.org_id = :org_id
"""
_ONE = Query(f"{_THREADS} AND thread_id = :thread_id")
_NAMES = Query("SELECT * FROM threads WHERE org_id = :org_id AND thread_id = :thread_id")


def _search(options: Sequence[str]) -> str:
    """Whatever the order, a search may read all of the caller's threads, and so has a time limit."""
    if "thread_ids" in options:
        found = f"""
            SELECT one.* FROM unnest(CAST(:thread_ids AS text[])) AS wanted (id),
            LATERAL ({_THREADS} AND thread_id = wanted.id OFFSET 0) AS one WHERE visibility IS DISTINCT FROM 'deleted'
        """
    else:
        # A replay's thread has no creator. Without `coalesce`, that test would make the planner go by creator.
        found = f"{_THREADS} AND thread.thread_key <= :last_key AND visibility IS NULL"
        found += " AND coalesce(created_by, '') <> ''"
    found += " AND created_by = :created_by" if "created_by" in options else ""
    direction = "ASC" if "ascending" in options else "DESC"
    sorting = f"""
        CASE WHEN :order = 'updated_at' THEN updated_at END {direction},
        CASE :order WHEN 'thread_id' THEN thread_id WHEN 'status' THEN status END {direction},
    """
    return f"""
        SELECT *, {"count(*) OVER ()" if "total" in options else "NULL"} AS total FROM ({found}) AS found
        WHERE :agent IN ('', agent) AND :status IN ('', status)
          AND coalesce(metadata, '{{}}') @> ALL (CAST(CAST(:filters AS text[]) AS jsonb[]))
        ORDER BY {sorting if "order" in options else ""} thread_key {direction} LIMIT :limit OFFSET :offset
    """


_SEARCH = QueryVariants(_search, ("thread_ids", "created_by", "order", "ascending", "total"))


def no_such_thread() -> Refusal:
    """Also for a thread hidden from the caller."""
    return Refusal(Code.THREAD_NOT_FOUND, "there is no thread with that thread_id")


async def find_thread(transaction: Transaction, caller: Caller, thread_id: str, *, with_status: bool = True) -> Row:
    thread_id = check_text("thread_id", thread_id, required=True)
    row = await transaction.first(_ONE if with_status else _NAMES, org_id=caller.org_id, thread_id=thread_id)
    if row is None or row["visibility"] == "deleted" or not may_read(caller, row["created_by"]):
        raise no_such_thread()
    return row


async def pending_of(transaction: Transaction, thread: Row) -> Sequence[Pending]:
    """What the thread's current run needs of a person."""
    if not thread["is_waiting"]:
        return ()
    key = RunKey(thread["org_id"], thread["current_run_id"])
    return (await read_pending(transaction, [key]))[key.run_id].pending


async def show_thread(transaction: Transaction, row: Row, *, with_state: bool) -> api.Thread:
    is_failed, created_at = row["status"] == "failed", time_of_id(row["thread_key"])
    thread = api.Thread(
        **{name: row[name] for name in ("thread_id", "created_by", "current_run_id", "checkpoint_id")},
        agent=row["agent"] or None,
        status=_STATUS.number(row["status"]),
        metadata_json=row["metadata"] or "{}",
        ttl_seconds=None if row["ttl"] is None else row["ttl"].total_seconds(),
        error=RunError(code=row["error_code"], message=row["error_message"]) if is_failed else None,
        is_unlisted=row["visibility"] == "unlisted",
    )
    thread.created_at.FromDatetime(created_at)
    thread.updated_at.FromDatetime(row["updated_at"] or created_at)
    if with_state and row["checkpoint_id"] and (state := await States(transaction, row).one()):
        thread.state.CopyFrom(state)
        thread.pending.extend(await pending_of(transaction, row))
    return thread


async def search_threads(
    transaction: Transaction, caller: Caller, request: api.SearchThreadsRequest
) -> api.SearchThreadsResponse:
    size, offset = check_page_size(request.page_size, default=50, most=_MAX_THREADS), request.offset
    if offset < 0:
        raise invalid("offset must not be negative")
    if values := parse_object("values", request.values_json):
        rows = await _with_values(transaction, await _find(transaction, caller, request, 0, _MAX_THREADS + 1), values)
        total, rows = len(rows), rows[offset : offset + size + 1]
    else:
        rows = await _find(transaction, caller, request, offset, size + 1)
        total = rows[0]["total"] if rows else 0
    page, room = api.SearchThreadsResponse(total=total if request.with_total else None), MAX_PAGE_BYTES
    for row in rows:
        if len(page.threads) == size or room <= 0:
            page.next_offset = offset + len(page.threads)
            break
        page.threads.append(thread := await show_thread(transaction, row, with_state=request.with_state))
        room -= thread.ByteSize()
    return page


async def _find(
    transaction: Transaction, caller: Caller, request: api.SearchThreadsRequest, offset: int, limit: int
) -> list[Row]:
    caller.require("searching threads", Role.USER, Role.APPROVER, Role.AUDITOR, Role.ADMIN)
    order = _ORDER.name(request.order)
    options = {
        "thread_ids": sorted({check_text("thread_id", one) for one in request.thread_ids}),
        "created_by": None if reads_all_runs(caller) else caller.subject,
        "order": None if order == "created_at" else order,
        "ascending": request.ascending,
        "total": request.with_total,
    }
    return await transaction.fetch(
        _SEARCH.using([name for name, value in options.items() if value]),
        **options,
        org_id=caller.org_id,
        last_key=_LAST_KEY,
        agent=check_text("agent", request.agent),
        status=_STATUS.name(request.status) or "",
        filters=[text for text in request.metadata_json if parse_object("metadata", text)],
        limit=limit,
        offset=offset,
    )


async def _with_values(transaction: Transaction, rows: list[Row], values: dict[str, Any]) -> list[Row]:
    if len(rows) > _MAX_THREADS:
        raise Refusal(Code.TOO_LARGE, f"a search by values can read {_MAX_THREADS} threads; narrow it by metadata")
    states = ((row, await States(transaction, row).one()) for row in rows if row["checkpoint_id"])
    return [row async for row, state in states if state and contains(json.loads(state.values_json), values)]

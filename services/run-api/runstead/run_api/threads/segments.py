"""Reads the segments of runs, and starts a waiting run's next one."""

import asyncio
import sys
import uuid
from collections.abc import Sequence

from runstead.internal.identity import Caller, Role
from runstead.internal.limits import MAX_PAGE_BYTES, check_page_size, invalid
from runstead.internal.notifier import is_set_within
from runstead.internal.postgres import Query, Row, Transaction
from runstead.internal.refusals import Code, Refusal
from runstead.internal.v1.segment_pb2 import SegmentPlan
from runstead.run_api.endings import transitions
from runstead.run_api.ledger import Change, Ledger, RunKey, Status
from runstead.run_api.ledger.ids import parse_id
from runstead.run_api.runs.access import key_for, lock_readable, may_read, no_such_run, reads_all_runs, require_owner
from runstead.run_api.runs.read import STATUS
from runstead.run_api.runs.steer import resume_run
from runstead.run_api.segments.plans import command_of, parse_object
from runstead.run_api.segments.rows import add_first_segment, add_next_segment, newest_segment
from runstead.run_api.threads.search import SEARCH_SECONDS, find_thread
from runstead.v1 import segment_service_pb2 as api
from runstead.v1.graph_pb2 import GraphOptions
from runstead.v1.run_pb2 import RunError

_NIL = str(uuid.UUID(int=0))
_MAX_WAIT_SECONDS = 300
# A caller who waits for a thread's next segment looks again this often, in case the hint was lost.
_RECHECK_SECONDS = 5


def _segments(runs: str, order: str = "DESC") -> str:
    """A run that has no rows in `run_segments` is one segment."""
    return f"""
        SELECT * FROM (
            SELECT run.run_id, coalesce(segment_id, run.run_id) AS segment_id, thread_id, agent, created_by,
                   CASE WHEN until IS NOT NULL OR ending = 'paused' THEN 'waiting_for_user' ELSE status END AS status,
                   error_code, error_message, plan, coalesce(is_hidden, false) AS is_hidden,
                   CASE WHEN coalesce(after_sequence, 0) = 0 THEN input END AS input,
                   coalesce(segment.context, run.context) AS context,
                   coalesce(segment.metadata, run.metadata) AS metadata,
                   coalesce(after_sequence, 0) AS after_sequence, earlier_attempts,
                   coalesce(until, counters.last_sequence) AS last_sequence,
                   coalesce(segment.created_at, run.created_at) AS created_at,
                   coalesce(next_at, finished_at, greatest(segment.created_at, run.created_at, started_at))
                       AS updated_at
            FROM ({runs} ORDER BY run_id {order} OFFSET 0) AS run
            CROSS JOIN LATERAL (
                SELECT last_sequence FROM run_counters WHERE (org_id, run_id) = (run.org_id, run.run_id) LIMIT 1
            ) AS counters
            LEFT JOIN LATERAL (
                SELECT *, lead(after_sequence) OVER in_order AS until, lead(created_at) OVER in_order AS next_at
                FROM run_segments WHERE (org_id, run_id) = (run.org_id, run.run_id)
                WINDOW in_order AS (ORDER BY after_sequence)
            ) AS segment ON true
        ) AS found
    """


_RUNS = "SELECT * FROM agent_runs WHERE org_id = :org_id"
_RUN_OF_SEGMENT = Query("SELECT run_id FROM run_segments WHERE org_id = :org_id AND segment_id = :segment_id")
_ONE = Query(f"{_segments(f'{_RUNS} AND run_id = :run_id')} WHERE segment_id = :segment_id")
_PAGE = """
    WHERE NOT is_hidden AND status = ANY (CAST(:statuses AS text[])) AND :created_by IN ('', created_by)
    ORDER BY run_id DESC, after_sequence DESC LIMIT :limit OFFSET :offset
"""
_OF_THREAD = Query(_segments(f"{_RUNS} AND thread_key = :thread_key") + _PAGE)
_RUNS_BY_STATUS = f"""
    SELECT found.* FROM unnest(CAST(:statuses AS text[])) AS wanted (name),
    LATERAL ({_RUNS} AND status = wanted.name AND replay_of IS NULL OFFSET 0) AS found
"""
_UNDER_WAY = Query(_segments(_RUNS_BY_STATUS) + _PAGE)
_LATER = Query(f"""
    {_segments(f"{_RUNS} AND thread_key = :thread_key AND run_id >= :run_id", "ASC")}
    WHERE (run_id, after_sequence) > (:run_id, :after_sequence) ORDER BY run_id, after_sequence LIMIT :limit
""")


async def find_segment(transaction: Transaction, caller: Caller, segment_id: str) -> Row:
    names = {"org_id": caller.org_id, "segment_id": parse_id("segment_id", segment_id, Code.RUN_NOT_FOUND)}
    run_id = await transaction.scalar(_RUN_OF_SEGMENT, **names) or names["segment_id"]
    row = await transaction.first(_ONE, **names, run_id=run_id)
    if row is None or not may_read(caller, row["created_by"]):
        raise no_such_run()
    return row


def show_segment(row: Row) -> api.Segment:
    as_they_are = ("segment_id", "run_id", "thread_id", "agent", "is_hidden", "created_at", "updated_at")
    has_failed = row["status"] == Status.FAILED
    return api.Segment(
        **{name: row[name] for name in (*as_they_are, "after_sequence", "last_sequence", "earlier_attempts")},
        **{f"{name}_json": row[name] for name in ("input", "context", "metadata")},
        status=STATUS.number(row["status"]),
        error=RunError(code=row["error_code"], message=row["error_message"]) if has_failed else None,
        graph=SegmentPlan.FromString(row["plan"] or b"").graph,
    )


async def list_segments(ledger: Ledger, caller: Caller, request: api.ListSegmentsRequest) -> api.ListSegmentsResponse:
    size = check_page_size(request.page_size, default=50, most=1000)
    if request.offset < 0 or not request.wait_seconds >= 0:
        raise invalid("offset and wait must not be negative")
    if request.after:
        rows = await _wait_for_later(ledger, caller, request, size)
    else:
        async with ledger.database.transaction(caller.org_id, query_seconds=SEARCH_SECONDS) as transaction:
            rows = await _newest(transaction, caller, request, size + 1)
    page, room = api.ListSegmentsResponse(), MAX_PAGE_BYTES
    for row in rows:
        if len(page.segments) == size or room <= 0:
            page.next_offset = request.offset + len(page.segments)
            break
        page.segments.append(segment := show_segment(row))
        room -= segment.ByteSize()
    return page


async def _newest(
    transaction: Transaction, caller: Caller, request: api.ListSegmentsRequest, limit: int
) -> Sequence[Row]:
    statuses = [STATUS.name(status) for status in request.statuses] or STATUS.all
    page = {"org_id": caller.org_id, "statuses": list(statuses), "limit": limit, "offset": request.offset}
    if request.thread_id:
        thread = await find_thread(transaction, caller, request.thread_id, with_status=False)
        return await transaction.fetch(_OF_THREAD, **page, thread_key=thread["thread_key"], created_by="")
    if not set(statuses) <= {Status.QUEUED, Status.RUNNING}:
        raise invalid("without a thread_id, statuses must be queued or running")
    caller.require("listing segments", Role.USER, Role.APPROVER, Role.AUDITOR, Role.ADMIN)
    return await transaction.fetch(_UNDER_WAY, **page, created_by="" if reads_all_runs(caller) else caller.subject)


async def _wait_for_later(
    ledger: Ledger, caller: Caller, request: api.ListSegmentsRequest, limit: int
) -> Sequence[Row]:
    """A new segment wakes the followers of its thread's key."""
    async with ledger.database.transaction(caller.org_id) as transaction:
        thread = await find_thread(transaction, caller, request.thread_id, with_status=False)
        last = None if request.after == _NIL else await find_segment(transaction, caller, request.after)
    after = {"run_id": last["run_id"] if last else _NIL, "after_sequence": last["after_sequence"] if last else 0}
    clock, followers = asyncio.get_running_loop().time, ledger.hints.followers
    deadline = clock() + min(request.wait_seconds, _MAX_WAIT_SECONDS)
    with followers.follow(RunKey(caller.org_id, thread["thread_key"]), until_rest=True) as follower:
        follower.seen = sys.maxsize  # if the key is also a run's id, that run's events are no news
        while True:
            follower.changed.clear()
            async with ledger.database.transaction(caller.org_id) as transaction:
                rows = await transaction.fetch(_LATER, **thread, **after, limit=limit)
            if rows or clock() >= deadline or followers.closed:
                return rows
            await is_set_within(follower.changed, min(deadline - clock(), _RECHECK_SECONDS))


async def start_segment(change: Change, caller: Caller, request: api.StartSegmentRequest, plan: SegmentPlan) -> None:
    key = key_for(caller, request.run_id)
    run = await lock_readable(change, caller, key)
    if started_in := await change.sql.scalar(_RUN_OF_SEGMENT, org_id=key.org_id, segment_id=plan.segment_id):
        if started_in == key.run_id:
            return
        raise Refusal(Code.IDEMPOTENCY_CONFLICT, "another run has a segment with that segment_id")
    if run.status != Status.WAITING:
        raise Refusal(Code.DECISION_CONFLICT, "the run does not wait for a person")
    graph = plan.graph
    if graph.HasField("checkpoint") or "resume" in command_of(graph.command_json):
        raise invalid("a later segment takes no checkpoint, and its answers are decisions")
    parse_object("metadata", request.metadata_json)
    breakpoints = [*graph.interrupt_before, *graph.interrupt_after]
    steers = parse_object("context", request.context_json) or graph.config_json or graph.command_json or breakpoints
    if steers or not request.decisions:
        require_owner(caller, run, "steer its graph")

    add_first_segment(change, key)
    earlier = await newest_segment(change, key)
    assert earlier is not None
    kept = SegmentPlan.FromString(earlier["plan"] or b"")
    plan.continues = kept.continues
    plan.graph.config_json = graph.config_json or kept.graph.config_json
    if caller.subject != run.created_by and not breakpoints:  # an approver must not take the creator's away
        plan.graph.MergeFrom(
            GraphOptions(interrupt_before=kept.graph.interrupt_before, interrupt_after=kept.graph.interrupt_after)
        )
    add_next_segment(change, run, plan, request.context_json or earlier["context"], request.metadata_json)
    change.announce_segment(run.thread_key)
    for decision in request.decisions:
        await resume_run(change, caller, key, decision)
    if graph.command_json:
        change.audit(run, caller.subject, "run.steered", {"command": sorted(command_of(graph.command_json))})
    if run.status == Status.WAITING:
        await transitions.resume(change, run)

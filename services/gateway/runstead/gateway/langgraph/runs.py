"""The routes of runs, and of a thread's stream of them."""

import contextlib
import functools
import json
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from typing import Annotated, Literal
from urllib.parse import urlencode

import msgspec
from pydantic import AliasChoices, BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.responses import Response

from runstead.gateway.langgraph.fields import (
    SPLIT,
    Limit,
    Names,
    Object,
    Offset,
    check_select,
    loaded,
    raw,
    selected,
    time_of,
)
from runstead.gateway.langgraph.operations import LongReply, Routes, json_response
from runstead.gateway.langgraph.request import ProtocolRequest
from runstead.gateway.langgraph.starting import NewRun, launch_run, prepare_run, start_run
from runstead.gateway.langgraph.states import show_state
from runstead.gateway.langgraph.streams import (
    Frame,
    Position,
    StreamMode,
    frames_of,
    is_under_way,
    modes_of,
    show_error,
)
from runstead.internal.assistants import default_assistant_id
from runstead.internal.following import through_outage
from runstead.internal.limits import dump_json, invalid
from runstead.v1 import run_pb2
from runstead.v1 import segment_service_pb2 as api
from runstead.v1.run_service_pb2 import CancelRunRequest, GetRunRequest
from runstead.v1.segment_service_pb2 import Segment
from runstead.v1.thread_service_pb2 import GetStateRequest

routes = Routes()

# A run that has paused has done what the protocol asked of it.
_STATUSES = {
    run_pb2.RUN_STATUS_QUEUED: "pending",
    run_pb2.RUN_STATUS_RUNNING: "running",
    run_pb2.RUN_STATUS_WAITING_FOR_USER: "success",
    run_pb2.RUN_STATUS_SUCCEEDED: "success",
    run_pb2.RUN_STATUS_FAILED: "error",
    run_pb2.RUN_STATUS_CANCELLED: "interrupted",
}
_FIELDS = (
    *("run_id", "thread_id", "assistant_id", "created_at", "updated_at"),
    *("status", "metadata", "kwargs", "multitask_strategy", "cancel_reason"),
)
_WAIT_SECONDS = 60
_MAX_CANCELS = 1000
_ALL = 2**31 - 1


class BatchItem(NewRun):
    thread_id: uuid.UUID | None = None


class RunsQuery(BaseModel):
    limit: Limit = 10
    offset: Offset = 0
    status: Literal["pending", "running", "success", "error", "timeout", "interrupted"] | None = None
    select: Names = []


class Rejoining(BaseModel):
    """The JS SDK also sends `checkpoint_id` and `namespace`, as hints. It can do with the whole run instead."""

    stream_mode: Annotated[list[StreamMode], SPLIT] = []
    cancel_on_disconnect: bool = False
    last_event_id: str = ""  # for a client that has had no event yet, and so sends no such header


class Cancelling(BaseModel):
    wait: bool = False
    action: Literal["interrupt", "rollback"] = "interrupt"


class RunsToCancel(BaseModel):
    thread_id: uuid.UUID | None = None
    run_ids: Annotated[list[uuid.UUID], Field(max_length=_MAX_CANCELS)] = []
    status: Literal["pending", "running", "all"] | None = None


class ThreadStreamQuery(BaseModel):
    stream_mode: Annotated[list[Literal["run_modes", "lifecycle", "state_update"]], SPLIT] = Field(
        ["run_modes"], validation_alias=AliasChoices("stream_mode", "stream_modes")
    )


@routes("POST", "/runs/stream")
@routes("POST", "/threads/{thread_id}/runs/stream")
async def stream_run(request: ProtocolRequest, body: NewRun) -> LongReply:
    segment = await start_run(request, _thread_id(request), body)
    return _stream(request, segment, Position.after(0), cancels=body.on_disconnect == "cancel")


@routes("POST", "/runs/wait")
@routes("POST", "/threads/{thread_id}/runs/wait")
async def wait_for_run(request: ProtocolRequest, body: NewRun) -> LongReply:
    segment = await start_run(request, _thread_id(request), body)
    return _join(request, segment, cancels=body.on_disconnect == "cancel")


@routes("POST", "/runs")
@routes("POST", "/threads/{thread_id}/runs")
async def create_run(request: ProtocolRequest, body: NewRun) -> Response:
    segment = await start_run(request, _thread_id(request), body)
    return json_response(show_run(segment), headers={"content-location": _address(segment)})


@routes("POST", "/runs/batch")
async def create_runs(
    request: ProtocolRequest, body: Annotated[list[BatchItem], Field(max_length=100)]
) -> list[Object]:
    prepared = [
        await prepare_run(request, str(one.thread_id) if one.thread_id else None, one, checks_ahead=True)
        for one in body
    ]
    return [show_run(await launch_run(request, one)) for one in prepared]


@routes("POST", "/runs/cancel")
async def cancel_runs(request: ProtocolRequest, body: RunsToCancel, query: Cancelling) -> Response:
    if bool(body.status) == bool(body.thread_id and body.run_ids):
        raise invalid("give either status, or thread_id with run_ids")
    thread_id = str(body.thread_id or "")
    value: Object = {"thread_id": thread_id or None, "metadata": {}, "action": query.action}
    filters = await request.authorize("threads", "update", value)
    wanted = [number for number, name in _STATUSES.items() if name == body.status]
    listing = api.ListSegmentsRequest(thread_id=thread_id, statuses=wanted or list(_STATUSES)[:2])
    found = [one async for one in _listed(request, listing, _MAX_CANCELS)]
    cancelled = 0
    for segment in found if body.status else [one for one in found if uuid.UUID(one.segment_id) in body.run_ids]:
        with contextlib.suppress(HTTPException):  # the project's handler hides that thread
            if filters:
                await request.require_thread(segment.thread_id, filters)
            await _cancel(request, segment, query.action)
            cancelled += 1
    if not cancelled:
        raise HTTPException(404, "there are no such runs to cancel")
    return Response(status_code=204)


@routes("GET", "/threads/{thread_id}/runs")
async def list_runs(request: ProtocolRequest, query: RunsQuery) -> list[Object]:
    check_select(query.select, _FIELDS)
    await request.authorize_thread("search", {"thread_id": _thread_id(request), "metadata": {}})
    name = "error" if query.status == "timeout" else query.status
    statuses = [number for number in _STATUSES if _STATUSES[number] == name]
    listing = api.ListSegmentsRequest(thread_id=request.path_uuid("thread_id"), statuses=statuses)
    # The services know a timeout as one more failure, so these two statuses are told apart, and paged, here.
    listing.offset, skipped, most = (0, query.offset, _ALL) if name == "error" else (query.offset, 0, query.limit)
    found: list[Object] = []
    async with contextlib.aclosing(_listed(request, listing, most)) as segments:
        async for segment in segments:
            if query.status in (None, (run := show_run(segment))["status"]):
                found.append(run)
            if len(found) == skipped + query.limit:
                break
    return [selected(one | {"cancel_reason": None}, query.select) if query.select else one for one in found[skipped:]]


@routes("GET", "/runs/{run_id}/stream")
@routes("GET", "/threads/{thread_id}/runs/{run_id}/stream")
async def rejoin_stream(request: ProtocolRequest, query: Rejoining) -> LongReply:
    segment = await _find_to_rejoin(request, query)
    last_event_id = request.http.headers.get("last-event-id") or query.last_event_id
    seen = Position.parse(last_event_id) if last_event_id else Position.after(segment.last_sequence)
    return _stream(request, segment, seen, query.stream_mode, cancels=query.cancel_on_disconnect)


@routes("GET", "/threads/{thread_id}/runs/{run_id}/join")
async def join_run(request: ProtocolRequest, query: Rejoining) -> LongReply:
    return _join(request, await _find_to_rejoin(request, query), cancels=query.cancel_on_disconnect)


@routes("GET", "/threads/{thread_id}/runs/{run_id}")
async def get_run(request: ProtocolRequest) -> Object:
    return show_run(await _find(request, "read"))


@routes("DELETE", "/threads/{thread_id}/runs/{run_id}")
async def delete_run(request: ProtocolRequest) -> Response:
    segment = await _find(request, "delete")
    if is_under_way(segment):
        await _cancel(request, segment, "interrupt")
    await request.call(request.core.segments.HideSegment, api.HideSegmentRequest(segment_id=segment.segment_id))
    return Response(status_code=204)


@routes("POST", "/threads/{thread_id}/runs/{run_id}/cancel")
async def cancel_run(request: ProtocolRequest, query: Cancelling) -> Response | LongReply:
    segment = await _find(request, "update", {"metadata": {}, "action": query.action})
    if not is_under_way(segment):
        raise HTTPException(404, "the run has ended, so there is nothing to cancel")
    await _cancel(request, segment, query.action)
    return _join(request, segment, cancels=False) if query.wait else Response(status_code=202)


@routes("GET", "/threads/{thread_id}/stream")
async def stream_thread(request: ProtocolRequest, query: ThreadStreamQuery) -> LongReply:
    """An event's id is its run's id and its position in that run."""
    thread_id = request.path_uuid("thread_id")
    await request.authorize_thread("read", {"thread_id": thread_id})
    segment_id, _, position = request.http.headers.get("last-event-id", "").rpartition("/")
    listing = api.ListSegmentsRequest(thread_id=thread_id)
    if segment_id:
        first, seen = [await _read(request, segment_id, thread_id)], Position.parse(position)
    else:
        newest_first = [one async for one in _listed(request, listing, 1000 if position else 10)]
        running = [one for one in newest_first if position or is_under_way(one)]
        first = (running or newest_first[:1])[-1:]
        seen = Position.parse(position) if position else Position.after(first[0].last_sequence if first else 0)
    return LongReply(_thread_frames(request, thread_id, first, seen, query.stream_mode), "text/event-stream")


async def segments_after(request: ProtocolRequest, thread_id: str, after: str) -> AsyncIterator[Segment]:
    """A thread's segments in order, for ever."""
    listing = api.ListSegmentsRequest(thread_id=thread_id, after=after or str(uuid.UUID(int=0)), page_size=1)
    listing.wait_seconds = _WAIT_SECONDS
    while True:
        call = functools.partial(request.call, request.core.segments.ListSegments, listing, 2 * _WAIT_SECONDS)
        for segment in (await through_outage(call)).segments:
            listing.after = segment.segment_id
            yield segment


def show_run(segment: Segment) -> Object:
    graph, echoed, metadata = segment.graph, loaded(segment.graph.client_json), loaded(segment.metadata_json)
    timed_out = segment.error.code == "timeout"
    return {
        "run_id": segment.segment_id,
        "thread_id": segment.thread_id,
        "assistant_id": metadata.get("assistant_id") or default_assistant_id(segment.agent),
        "created_at": time_of(segment.created_at),
        "updated_at": time_of(segment.updated_at),
        "status": "timeout" if timed_out else _STATUSES[segment.status],
        "metadata": metadata,
        "multitask_strategy": echoed.get("multitask_strategy", "enqueue"),
        "kwargs": {
            "input": raw(segment.input_json),
            "command": raw(graph.command_json),
            "config": raw(graph.config_json) or {},
            "context": raw(segment.context_json) or {},
            "stream_mode": list(modes_of(segment)),
            "interrupt_before": list(graph.interrupt_before) or None,
            "interrupt_after": list(graph.interrupt_after) or None,
            "subgraphs": graph.stream_subgraphs,
            "resumable": echoed.get("stream_resumable", True),
            "webhook": echoed.get("webhook"),
        },
    }


def _thread_id(request: ProtocolRequest) -> str | None:
    return request.path_uuid("thread_id") if "thread_id" in request.http.path_params else None


def _address(segment: Segment) -> str:
    """Clients put their own base URL before this."""
    return f"/threads/{segment.thread_id}/runs/{segment.segment_id}"


async def _find(request: ProtocolRequest, action: str, details: Object | None = None) -> Segment:
    segment = await _read(request, request.path_uuid("run_id"), _thread_id(request))
    if segment.is_hidden:
        raise HTTPException(404, "there is no run with that run_id")
    await request.authorize_thread(
        action, {"thread_id": segment.thread_id, "run_id": segment.segment_id, **(details or {})}
    )
    return segment


async def _find_to_rejoin(request: ProtocolRequest, query: Rejoining) -> Segment:
    """To have the run cancelled on a disconnect takes the same leave as to cancel it."""
    if query.cancel_on_disconnect:
        await _find(request, "update", {"metadata": {}, "action": "interrupt"})
    return await _find(request, "read")


async def _read(request: ProtocolRequest, segment_id: str, thread_id: str | None) -> Segment:
    reply = await request.call(request.core.segments.GetSegment, api.GetSegmentRequest(segment_id=segment_id))
    if thread_id not in (None, reply.segment.thread_id):
        raise HTTPException(404, "there is no run with that run_id")
    return reply.segment


async def _listed(
    request: ProtocolRequest, listing: api.ListSegmentsRequest, limit: int
) -> AsyncGenerator[Segment, None]:
    listing.page_size = limit
    while listing.page_size:
        page = await request.call(request.core.segments.ListSegments, listing)
        for segment in page.segments:
            yield segment
        listing.offset = page.next_offset
        listing.page_size = listing.page_size - len(page.segments) if page.next_offset else 0


async def _cancel(request: ProtocolRequest, segment: Segment, action: str = "interrupt") -> None:
    cancel = CancelRunRequest(run_id=segment.run_id, roll_back=action == "rollback")
    await request.call(request.core.runs.CancelRun, cancel)


async def _cancel_if_under_way(request: ProtocolRequest, segment: Segment) -> None:
    """A client that hangs up at an interrupt has not given up the run."""
    if is_under_way(await _read(request, segment.segment_id, None)):
        await _cancel(request, segment)


def _long_reply(
    request: ProtocolRequest,
    segment: Segment,
    pieces: AsyncGenerator[str, None],
    way_back: str,
    *,
    cancels: bool,
    **options: str,
) -> LongReply:
    """A client reconnects to `Location` as it stands, so that has to carry the options."""
    options["cancel_on_disconnect"] = "true" if cancels else ""
    query = urlencode({name: value for name, value in options.items() if value})
    location = f"{_address(segment)}/{way_back}?{query}".removesuffix("?")
    headers = {"content-location": _address(segment), "location": location}
    on_hang_up = functools.partial(_cancel_if_under_way, request, segment) if cancels else None
    return LongReply(pieces, "text/event-stream" if way_back == "stream" else "application/json", headers, on_hang_up)


def _stream(
    request: ProtocolRequest, segment: Segment, seen: Position, modes: Collection[str] = (), *, cancels: bool
) -> LongReply:
    async def pieces() -> AsyncGenerator[str, None]:
        async with contextlib.aclosing(frames_of(request, segment, seen, modes)) as pages:
            async for frames in pages:
                yield "".join(frame.text() for frame in frames)

    return _long_reply(
        request, segment, pieces(), "stream", cancels=cancels, last_event_id=str(seen), stream_mode=",".join(modes)
    )


def _join(request: ProtocolRequest, segment: Segment, *, cancels: bool) -> LongReply:
    async def pieces() -> AsyncGenerator[str, None]:
        yield msgspec.json.encode(await through_outage(lambda: _outcome(request, segment))).decode()

    return _long_reply(request, segment, pieces(), "join", cancels=cancels)


async def _outcome(request: ProtocolRequest, segment: Segment) -> object:
    """The state's values once the segment has ended, with its interrupts, or else its error."""
    while is_under_way(segment):
        reading = GetRunRequest(run_id=segment.run_id, wait_seconds=_WAIT_SECONDS)
        await request.call(request.core.runs.GetRun, reading, 2 * _WAIT_SECONDS)
        segment = await _read(request, segment.segment_id, None)
    if segment.status == run_pb2.RUN_STATUS_FAILED:
        return {"__error__": show_error(segment.error)}
    reading_state = GetStateRequest(thread_id=segment.thread_id, run_id=segment.run_id)
    reply = await request.call(request.core.threads.GetState, reading_state)
    if not reply.HasField("state"):
        return {}
    state = show_state(segment.thread_id, reply.state, reply.pending, is_current=True)
    if not (state["interrupts"] and segment.status == run_pb2.RUN_STATUS_WAITING_FOR_USER):
        return state["values"]
    values = json.loads(reply.state.values_json)
    return (values if isinstance(values, dict) else {}) | {"__interrupt__": state["interrupts"]}


async def _thread_frames(
    request: ProtocolRequest, thread_id: str, first: list[Segment], seen: Position, modes: Collection[str]
) -> AsyncGenerator[str, None]:
    async def pieces(segment: Segment, seen: Position) -> AsyncIterator[str]:
        prefix, end = f"{segment.segment_id}/", Position(10**9 - 1, 0)
        has_news = is_under_way(segment) or seen < Position.after(segment.last_sequence)
        async with contextlib.aclosing(frames_of(request, segment, seen)) as pages:
            async for frames in pages:
                yield "".join(one.text(prefix) for one in frames if "run_modes" in modes or one.event == "metadata")
        if has_news and "state_update" in modes:
            reading = GetStateRequest(thread_id=thread_id, run_id=segment.run_id)
            if (reply := await request.call(request.core.threads.GetState, reading)).HasField("state"):
                state = show_state(thread_id, reply.state, reply.pending, is_current=True)
                yield Frame(end, "state_update", msgspec.json.encode({"state": state}).decode()).text(prefix)
        if has_news and not segment.is_hidden:
            yield Frame(end, "metadata", dump_json({"status": "run_done", "run_id": segment.segment_id})).text(prefix)

    for segment in first:
        async for piece in pieces(segment, seen):
            yield piece
    async for segment in segments_after(request, thread_id, first[0].segment_id if first else ""):
        async for piece in pieces(segment, Position.after(0)):
            yield piece

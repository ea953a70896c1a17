"""The routes of the commands protocol, which `@langchain/react` speaks.

A client posts commands to a thread, and subscribes to the events of all its runs. `channels.py` makes those events.
"""

import asyncio
import contextlib
import importlib
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, Field, ValidationError, model_validator
from starlette.exceptions import HTTPException
from starlette.responses import Response

from runstead.gateway.langgraph.channels import RECORDED_MODES, ChannelEvent, RunChannels, Subscription, seq_before
from runstead.gateway.langgraph.fields import Object, Unsupported, loaded
from runstead.gateway.langgraph.interrupts import has_effects
from runstead.gateway.langgraph.operations import LongReply, Routes, json_response
from runstead.gateway.langgraph.request import ProtocolRequest
from runstead.gateway.langgraph.runs import segments_after
from runstead.gateway.langgraph.starting import Command, NewRun, find_thread, start_run
from runstead.gateway.langgraph.states import NO_STATE, show_state
from runstead.gateway.langgraph.streams import is_under_way, watch_run
from runstead.internal.following import through_outage
from runstead.internal.refusals import Code, Refusal
from runstead.v1.segment_service_pb2 import ListSegmentsRequest, Segment
from runstead.v1.thread_service_pb2 import THREAD_STATUS_INTERRUPTED, GetThreadRequest, Thread

routes = Routes()

_BEFORE_ALL = "00000000-0000-0000-0000-000000000000"
# How long a subscriber to a thread that does not exist yet waits before it looks again, at first and at most.
_FIRST_LOOK_SECONDS, _SLOWEST_LOOK_SECONDS = 0.05, 2.0


class Envelope(BaseModel):
    id: Annotated[int, Field(ge=0, lt=2**53)]
    method: str
    params: Object = {}


class _Settings(BaseModel):
    config: Object | None = None
    context: Object | None = None
    metadata: Object | None = None


class _Start(_Settings):
    assistant_id: str
    input: Any = None
    multitask_strategy: Literal["enqueue", "reject", "interrupt", "rollback"] | None = Field(
        None, validation_alias=AliasChoices("multitaskStrategy", "multitask_strategy")
    )
    langsmith_tracer: Unsupported = None


class _Response(BaseModel):
    interrupt_id: str
    response: Any = None


class _Respond(_Settings):
    responses: Annotated[list[_Response], Field(min_length=1)]
    update: Any = None
    goto: Any = None

    @model_validator(mode="before")
    @classmethod
    def _one_or_many(cls, given: Object) -> Object:
        return {"responses": [given]} | given


class _CommandError(Exception):
    """Its arguments are one of the protocol's error codes, and a message."""


@routes("POST", "/threads/{thread_id}/commands")
async def send_command(request: ProtocolRequest, body: Envelope) -> Response:
    """A command that is wrong gets the protocol's error. What Runstead refuses gets its usual HTTP status."""
    thread_id = request.path_uuid("thread_id")
    try:
        segment = await start_run(request, thread_id, await _read_command(request, thread_id, body))
    except _CommandError as error:
        return json_response({"type": "error", "id": body.id, "error": error.args[0], "message": error.args[1]})
    # The run exists now. A client that got a 503 here would send the command again.
    segments = await through_outage(lambda: _segments_of(request, thread_id))
    meta = {"applied_through_seq": _seq_before(segment, segments)}
    return json_response({"type": "success", "id": body.id, "result": {"run_id": segment.segment_id}, "meta": meta})


@routes("POST", "/threads/{thread_id}/stream/events")
async def subscribe(request: ProtocolRequest, body: Subscription) -> LongReply:
    thread_id = request.path_uuid("thread_id")
    filters = await request.authorize("threads", "read", {"thread_id": thread_id})
    segments = await _visible_segments(request, thread_id, filters)
    return LongReply(_events(request, thread_id, filters, segments, body), "text/event-stream")


@routes("GET", "/threads/{thread_id}/stream/events", is_public=True)
async def open_websocket(request: ProtocolRequest) -> None:
    raise HTTPException(400, 'Runstead does not support the transport "websocket"; use "sse", which is the default')


async def _read_command(request: ProtocolRequest, thread_id: str, command: Envelope) -> NewRun:
    try:
        match command.method:
            case "run.start":
                return await _start(request, thread_id, _Start.model_validate(command.params))
            case "input.respond":
                return await _respond(request, thread_id, _Respond.model_validate(command.params))
    except ValidationError as error:
        problem = error.errors()[0]
        place, reason = ".".join(map(str, problem["loc"]))[:200], problem["msg"].removeprefix("Value error, ")
        raise _CommandError("invalid_argument", f"{place}: {reason}") from None
    known = "the commands are run.start and input.respond"
    raise _CommandError("unknown_command", f"Runstead does not support {command.method[:80]!r}; {known}")


def _new_run(fields: Object) -> NewRun:
    """Any channel may be subscribed to later, so the run records them all."""
    run = NewRun.model_validate(
        fields | {"stream_mode": RECORDED_MODES, "stream_subgraphs": True, "if_not_exists": "create"}
    )
    configurable = run.config.configurable or {}
    configurable.pop("thread_id", None)  # clients repeat it here, and it must not become the graph's context
    run.config.configurable = configurable or None
    return run


async def _start(request: ProtocolRequest, thread_id: str, start: _Start) -> NewRun:
    """By the protocol, the input answers the graph's own interrupt. It never decides an approval, but abandons it."""
    run = _new_run(start.model_dump(exclude_none=True))
    if run.input is not None and not run.checkpoint.reference():
        thread = await find_thread(request, thread_id)
        if thread and thread.status == THREAD_STATUS_INTERRUPTED:
            thread = await _read_with_state(request, thread_id)
            if _interrupt_ids(thread) and not has_effects(thread.pending):
                run.command, run.input = Command(resume=run.input), None
    return run


async def _respond(request: ProtocolRequest, thread_id: str, respond: _Respond) -> NewRun:
    await request.authorize_thread("read", {"thread_id": thread_id})
    thread = await _read_with_state(request, thread_id)
    answers = {one.interrupt_id: one.response for one in respond.responses}
    if unknown := answers.keys() - _interrupt_ids(thread):
        raise _CommandError("no_such_interrupt", f"the interrupt {min(unknown)[:80]!r} is not pending")
    listing = ListSegmentsRequest(thread_id=thread_id, page_size=1)
    newest = (await request.call(request.core.segments.ListSegments, listing)).segments
    assistant_id = loaded(newest[0].metadata_json).get("assistant_id") if newest else None
    fields = respond.model_dump(include=set(_Settings.model_fields), exclude_none=True)
    command = {"resume": answers, "update": respond.update, "goto": respond.goto}
    return _new_run(fields | {"assistant_id": assistant_id or thread.agent, "command": command, "strict_resume": True})


async def _read_with_state(request: ProtocolRequest, thread_id: str) -> Thread:
    reading = GetThreadRequest(thread_id=thread_id, with_state=True)
    return (await request.call(request.core.threads.GetThread, reading)).thread


def _interrupt_ids(thread: Thread) -> set[str]:
    state = (
        show_state(thread.thread_id, thread.state, thread.pending, is_current=True) if thread.state.tasks else NO_STATE
    )
    return {interrupt["id"] for interrupt in state["interrupts"]}


async def _events(
    request: ProtocolRequest, thread_id: str, filters: list[str], segments: list[Segment] | None, wanted: Subscription
) -> AsyncGenerator[str, None]:
    """Follows whole runs, and not segments: a person may also end a pause in the console, which starts no segment."""
    await asyncio.to_thread(importlib.import_module, "langchain_core.messages.ai")
    current = _seq_before(_oldest_current(segments), segments) if segments else 0
    delay = _FIRST_LOOK_SECONDS
    while segments is None:
        await asyncio.sleep(delay := min(delay * 1.5, _SLOWEST_LOOK_SECONDS))
        segments = await through_outage(lambda: _visible_segments(request, thread_id, filters))
    number = 0
    async for run in _runs_of(request, thread_id, segments):
        number += 1
        if run.is_hidden or seq_before(number + 1, 0) <= wanted.first_seq(current):
            continue
        channels = RunChannels(run, number)
        async with contextlib.aclosing(watch_run(request, run.run_id, 0)) as pages:
            async for events in pages:
                made: list[ChannelEvent] = []
                for event in events:
                    if event.type == "run.resumed":
                        channels.segment = await _segment_at(request, channels.segment, event.sequence)
                    made += channels.translate(event)
                if text := "".join(one.text() for one in made if wanted.takes(one, current)):
                    yield text


def _oldest_current(segments: list[Segment]) -> Segment:
    """Where a subscriber starts by default: with what is under way, or else with the last thing that happened."""
    shown = [one for one in segments if not one.is_hidden] or segments
    return next(filter(is_under_way, shown), shown[-1])


def _seq_before(segment: Segment, segments: list[Segment]) -> int:
    number = len({one.run_id for one in segments if one.run_id <= segment.run_id})
    return seq_before(number, segment.after_sequence + 1)


async def _runs_of(request: ProtocolRequest, thread_id: str, known: list[Segment]) -> AsyncIterator[Segment]:
    """The first segment of each of the thread's runs, for ever."""
    for segment in known:
        if segment.segment_id == segment.run_id:
            yield segment
    async for segment in segments_after(request, thread_id, known[-1].segment_id if known else ""):
        if segment.segment_id == segment.run_id:
            yield segment


async def _segment_at(request: ProtocolRequest, earlier: Segment, sequence: int) -> Segment:
    listing = ListSegmentsRequest(thread_id=earlier.thread_id, after=earlier.segment_id, page_size=1)
    later = (await through_outage(lambda: request.call(request.core.segments.ListSegments, listing))).segments
    return next((one for one in later if one.run_id == earlier.run_id and one.after_sequence < sequence), earlier)


async def _visible_segments(request: ProtocolRequest, thread_id: str, filters: list[str]) -> list[Segment] | None:
    """None if the caller has no such thread, as yet."""
    try:
        if filters:
            await request.require_thread(thread_id, filters)
        return await _segments_of(request, thread_id)
    except HTTPException:
        return None
    except Refusal as refusal:
        if refusal.code is not Code.THREAD_NOT_FOUND:
            raise
        return None


async def _segments_of(request: ProtocolRequest, thread_id: str) -> list[Segment]:
    """All of them, oldest first."""
    found: list[Segment] = []
    listing = ListSegmentsRequest(thread_id=thread_id, after=_BEFORE_ALL, page_size=1000)
    while True:
        page = await request.call(request.core.segments.ListSegments, listing)
        found += page.segments
        if len(page.segments) < listing.page_size and not page.HasField("next_offset"):
            return found
        listing.after = found[-1].segment_id

"""A segment's events as the protocol's server-sent events."""

import asyncio
import contextlib
import importlib
import json
import re
from collections.abc import AsyncGenerator, Collection, Iterator
from typing import Any, Literal, NamedTuple, Self

import msgspec

from runstead.gateway.langgraph.fields import Object, loaded
from runstead.gateway.langgraph.interrupts import show_effects
from runstead.gateway.langgraph.request import ProtocolRequest
from runstead.internal.following import follow
from runstead.internal.json_view import to_ascii_line
from runstead.internal.limits import dump_json, invalid
from runstead.internal.rpc.channel import Metadata
from runstead.v1 import run_pb2
from runstead.v1.event_pb2 import Event
from runstead.v1.graph_pb2 import StreamPart
from runstead.v1.run_service_pb2 import WatchRunRequest
from runstead.v1.segment_service_pb2 import Segment

StreamMode = Literal[
    "values", "updates", "messages", "messages-tuple", "custom", "tasks", "checkpoints", "debug", "tools", "events"
]

_LAST_EVENTS = ("run.waiting", "run.succeeded", "run.failed", "run.cancelled")
_UNDER_WAY = (run_pb2.RUN_STATUS_QUEUED, run_pb2.RUN_STATUS_RUNNING)
_OUTAGE_SECONDS = 300
_EXCEPTION = re.compile(r"(\w+): (.*)", re.DOTALL)


class Position(NamedTuple):
    """A frame's place in its run: the event's sequence number, and which of the frames made from that event it is."""

    sequence: int
    number: int

    def __str__(self) -> str:
        return f"{self.sequence}-{self.number}"

    @classmethod
    def after(cls, sequence: int) -> Self:
        return cls(sequence + 1, -1)

    @classmethod
    def parse(cls, event_id: str) -> Self:
        if event_id in ("-1", "-", "0"):
            return cls(0, 0)
        if found := re.fullmatch(r"([0-9]{1,9})-(-1|[0-9]{1,9})", event_id):
            return cls(int(found[1]), int(found[2]))
        raise invalid("Last-Event-ID must be the id of an event of this stream, or -1 for all")


class Frame(NamedTuple):
    position: Position
    event: str
    data_json: str

    def text(self, id_prefix: str = "") -> str:
        # A node's name is in a subgraph's events, and must not be able to end the line.
        event = re.sub(r"[\r\n]", " ", self.event)
        return f"event: {event}\ndata: {to_ascii_line(self.data_json)}\nid: {id_prefix}{self.position}\n\n"


def is_under_way(segment: Segment) -> bool:
    return segment.status in _UNDER_WAY


def modes_of(segment: Segment) -> list[str]:
    modes: list[str] = loaded(segment.graph.client_json).get("stream_mode", segment.graph.stream_modes)
    return modes


def show_error(error: run_pb2.RunError) -> Object:
    """The graph's own exception is named by its class, and any other failure by Runstead's code for it."""
    if error.code == "max_steps_exceeded":
        return {"error": "GraphRecursionError", "message": error.message}
    if error.code == "agent_error" and (raised := _EXCEPTION.fullmatch(error.message)):
        return {"error": raised[1], "message": raised[2]}
    return {"error": error.code, "message": error.message}


async def watch_run(request: ProtocolRequest, run_id: str, after: int) -> AsyncGenerator[list[Event], None]:
    """A run's events past a sequence number, in pages, as they come, through all its pauses."""

    async def metadata() -> Metadata:
        return request.identity.metadata

    watch = WatchRunRequest(run_id=run_id, after=after)
    pages = follow(request.core.runs.WatchRun, watch, metadata, retry_seconds=_OUTAGE_SECONDS, retry_at_first=True)
    async with contextlib.aclosing(pages):
        async for page in pages:
            yield list(page.events)


async def events_of(request: ProtocolRequest, segment: Segment, after: int) -> AsyncGenerator[list[Event], None]:
    """Those of the events that are the segment's."""
    after = max(after, segment.after_sequence)
    if not is_under_way(segment) and after >= segment.last_sequence:
        return

    def is_last(event: Event) -> bool:
        """The segment goes on after a pause that the native API has ended, so a pause in its past is no end."""
        if is_under_way(segment):
            return event.type in _LAST_EVENTS and event.sequence > segment.last_sequence
        return event.sequence >= segment.last_sequence

    async with contextlib.aclosing(watch_run(request, segment.run_id, after)) as pages:
        async for events in pages:
            ends = [place for place, event in enumerate(events) if is_last(event)]
            yield events[: ends[0] + 1] if ends else events
            if ends:
                return


async def frames_of(
    request: ProtocolRequest, segment: Segment, seen: Position, modes: Collection[str] = ()
) -> AsyncGenerator[list[Frame], None]:
    """The frames past `seen`, of these modes or else of all that the segment records."""
    translator = _Translator(segment, modes or modes_of(segment))
    after = seen.sequence - 1
    if "messages" in translator.modes:
        after = 0  # each frame has the whole message so far
        await asyncio.to_thread(importlib.import_module, "langchain_core.messages.utils")
    async with contextlib.aclosing(events_of(request, segment, after)) as pages:
        async for events in pages:
            frames = [
                Frame(Position(event.sequence, number), *frame)
                for event in events
                for number, frame in enumerate(translator.translate(event))
            ]
            if unseen := [frame for frame in frames if frame.position > seen and frame.event]:
                yield unseen


class _Translator:
    """A frame of a mode that is not wanted gets no name, so that the others have the same ids for every reader."""

    def __init__(self, segment: Segment, modes: Collection[str]) -> None:
        self.modes = modes
        self._segment = segment
        self._values_json = "{}"
        self._messages: dict[str, Any] = {}

    def translate(self, event: Event) -> Iterator[tuple[str, str]]:
        match event.type:
            case "graph.streamed":
                for part in event.graph_streamed.parts:
                    yield from self._translate_part(part)
            case "run.started":
                attempt = event.run_started.attempt - self._segment.earlier_attempts
                yield "metadata", dump_json({"run_id": self._segment.segment_id, "attempt": attempt})
            case "run.failed":
                yield "error", dump_json(show_error(event.run_failed.error))
            case "run.waiting" if effects := show_effects(event.run_waiting.pending):
                values = json.loads(self._values_json)
                values = values if isinstance(values, dict) else {}
                values["__interrupt__"] = [*values.get("__interrupt__", ()), *json.loads(msgspec.json.encode(effects))]
                yield self._name("updates"), msgspec.json.encode({"__interrupt__": effects}).decode()
                yield self._name("values"), dump_json(values)

    def _translate_part(self, part: StreamPart) -> Iterator[tuple[str, str]]:
        if part.mode == "values" and not part.namespace:
            self._values_json = part.data_json
        if part.mode != "messages":
            yield self._name(part.mode, part.namespace), part.data_json
            return
        yield self._name("messages-tuple", part.namespace, "messages"), part.data_json
        yield from self._accumulate(part) if "messages" in self.modes else [("", "")] * 2

    def _accumulate(self, part: StreamPart) -> Iterator[tuple[str, str]]:
        """For the mode `messages`, whose frames have a reply as it is so far."""
        from langchain_core.messages import AIMessageChunk, message_chunk_to_message  # slow, and few clients need it

        message, metadata = json.loads(part.data_json)
        is_new, kind = message["id"] not in self._messages, "messages/complete"
        so_far = self._messages.setdefault(message["id"], None)
        yield "messages/metadata" if is_new else "", dump_json({message["id"]: {"metadata": metadata}})
        if message["type"] == "AIMessageChunk":
            chunk = AIMessageChunk(**message)
            so_far = self._messages[message["id"]] = so_far + chunk if so_far else chunk
            message, kind = message_chunk_to_message(so_far).model_dump(), "messages/partial"
        yield kind, dump_json([message])

    def _name(self, mode: str, namespace: Collection[str] = (), name: str = "") -> str:
        return "|".join([name or mode, *namespace]) if mode in self.modes else ""

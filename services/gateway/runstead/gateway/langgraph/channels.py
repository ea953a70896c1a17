"""A run's events as those of the commands protocol, and a subscriber's choice among them.

The translation depends on nothing but the stored events, so every gateway gives an event the same `seq` at any time.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
from pydantic import BaseModel, Field

from runstead.gateway.langgraph.blocks import Replies
from runstead.gateway.langgraph.fields import Object
from runstead.gateway.langgraph.interrupts import show_pending
from runstead.gateway.langgraph.streams import show_error
from runstead.v1.event_pb2 import Event
from runstead.v1.graph_pb2 import StreamPart
from runstead.v1.run_pb2 import Pending
from runstead.v1.segment_service_pb2 import Segment

RECORDED_MODES = ["values", "updates", "messages-tuple", "tools", "custom", "checkpoints", "tasks"]

_CHANNEL = r"^(values|updates|messages|tools|lifecycle|input|checkpoints|tasks|custom(:.+)?)$"

Namespace = tuple[str, ...]
# An event's method, namespace and data, and the node that it comes from, if its channel names one.
Draft = tuple[str, Namespace, Any] | tuple[str, Namespace, Any, str | None]


def seq_before(run_number: int, sequence: int) -> int:
    """A `seq` is made of the run's number in its thread, the stored event's in its run, and a count.

    They have 17, 21 and 15 bits, because JavaScript's numbers are exact up to 53.
    """
    return (run_number << 36) + (sequence << 15)


class ChannelEvent(NamedTuple):
    seq: int
    timestamp: int
    method: str
    namespace: Namespace
    data: Any
    node: str | None = None

    def channels(self) -> set[str]:
        name = self.data.get("name") if self.method == "custom" else None
        return {self.method.partition(".")[0], *([f"custom:{name}"] if name else [])}

    def text(self) -> str:
        params = {"namespace": self.namespace, "timestamp": self.timestamp, "data": self.data}
        params |= {"node": self.node} if self.node else {}
        event = {"type": "event", "event_id": str(self.seq), "seq": self.seq, "method": self.method, "params": params}
        return f"event: {self.method}\ndata: {json.dumps(event, separators=(',', ':'))}\nid: {self.seq}\n\n"


class Subscription(BaseModel):
    channels: Annotated[set[Annotated[str, Field(pattern=_CHANNEL)]], Field(min_length=1)]
    namespaces: Annotated[list[list[str]], Field(max_length=1000)] = []
    depth: Annotated[int, Field(ge=0)] | None = None
    since: Annotated[int, Field(ge=0)] | None = None

    def first_seq(self, current: int) -> int:
        """No event up to this one is taken. `current` is where the thread's current run begins."""
        if self.since is not None:
            return self.since
        return 0 if any(self.namespaces) else current

    def takes(self, event: ChannelEvent, current: int) -> bool:
        """Without `since`, earlier runs are replayed only for a subgraph that is named.

        Clients take the end of any run for that of their own, and add any streamed message to the conversation, even
        one from a branch that was left.
        """
        if event.seq <= self.first_seq(current) or not self.channels & event.channels():
            return False
        is_earlier = self.since is None and event.seq <= current
        prefixes = [prefix for prefix in self.namespaces or [[]] if prefix or not is_earlier]
        return any(self._is_under(event.namespace, prefix) for prefix in prefixes)

    def _is_under(self, namespace: Namespace, prefix: list[str]) -> bool:
        """A prefix may leave out the task ids."""
        below = len(namespace) - len(prefix)
        if below < 0 or (self.depth is not None and below > self.depth):
            return False
        return all(name in (step, step.partition(":")[0]) for name, step in zip(prefix, namespace, strict=False))


class RunChannels:
    """Translates the events of one run, from its first. The caller keeps `segment` up to date."""

    def __init__(self, segment: Segment, run_number: int) -> None:
        self.segment = segment
        self._run_number = run_number
        self._seq = 0
        self._is_running = self._is_paused = False
        self._replies = Replies()
        # LangGraph streams a step's values before its checkpoint, and clients need the checkpoint first.
        self._held_values: dict[Namespace, Any] = {}
        self._open_subgraphs: dict[Namespace, Object] = {}
        self._tool_call_of_task: dict[str, str] = {}
        self._interrupt_namespaces: dict[str, Namespace] = {}
        self._requested: list[str] = []

    def translate(self, event: Event) -> Iterator[ChannelEvent]:
        self._seq = max(self._seq, seq_before(self._run_number, event.sequence))
        for draft in self._drafts(event):
            self._seq += 1
            yield ChannelEvent(self._seq, event.at.ToMilliseconds(), *draft)

    def _drafts(self, event: Event) -> Iterator[Draft]:
        match event.type:
            case "graph.streamed":
                for part in event.graph_streamed.parts:
                    yield from self._translate_part(part)
            case "run.started":
                yield from self._break_off_replies()
                if not self._is_running:
                    yield self._lifecycle("running")
                self._is_running = True
            case "run.waiting":
                yield from self._end("interrupted", event.run_waiting.pending)
                self._is_paused = True
            case "run.resumed" | "run.cancelled" if self._is_paused:
                if self._requested:
                    yield "input.answered", (), {"interrupt_ids": self._requested}
                self._is_paused = False
            case "run.cancelled":
                yield from self._end("interrupted")
            case "run.succeeded":
                yield from self._end("completed")
            case "run.failed":
                yield from self._end("failed", error=show_error(event.run_failed.error)["message"])

    def _end(self, status: str, pending: Sequence[Pending] = (), **details: str) -> Iterator[Draft]:
        for namespace in list(self._held_values):
            yield from self._release_values(namespace)
        yield from self._break_off_replies()
        while self._open_subgraphs:
            namespace, names = self._open_subgraphs.popitem()
            yield "lifecycle", namespace, {"event": status, **names}
        interrupts = json.loads(msgspec.json.encode(show_pending(pending)))
        self._requested, self._is_running = [one["id"] for one in interrupts], False
        for one in interrupts:  # the JS client reads `payload`, and the Python client `value`
            request = {"interrupt_id": one["id"], "payload": one["value"], "value": one["value"]}
            yield "input.requested", self._interrupt_namespaces.get(one["id"], ()), request
        yield self._lifecycle(status, **details)

    def _lifecycle(self, status: str, **details: str) -> Draft:
        names = {"graph_name": self.segment.agent, "run_id": self.segment.segment_id}
        return "lifecycle", (), {"event": status, **names, **details}

    def _break_off_replies(self) -> Iterator[Draft]:
        for namespace, data, node in self._replies.break_off():
            yield "messages", namespace, data, node

    def _release_values(self, namespace: Namespace) -> Iterator[Draft]:
        if namespace in self._held_values:
            yield "values", namespace, self._held_values.pop(namespace)

    def _translate_part(self, part: StreamPart) -> Iterator[Draft]:
        namespace, data = tuple(part.namespace), json.loads(part.data_json)
        if part.mode == "checkpoints":
            yield "checkpoints", namespace, _show_checkpoint(data)
        yield from self._release_values(namespace)
        if part.mode in ("values", "updates") and isinstance(data, dict) and "__interrupt__" in data:
            for interrupt in data["__interrupt__"]:  # each graph around it repeats it, and so does not count
                self._interrupt_namespaces.setdefault(interrupt["id"], namespace)
            return
        match part.mode:
            case "values":
                self._held_values[namespace] = data
                if "checkpoints" not in self.segment.graph.stream_modes:
                    yield from self._release_values(namespace)
            case "updates" if isinstance(data, dict):
                for node in [name for name in data if name != "__metadata__"]:
                    yield "updates", namespace, {"node": node, "values": data[node]}, node
            case "messages":
                node = data[1].get("langgraph_node")
                for event in self._replies.translate(data[0], namespace, node):
                    yield "messages", namespace, event, node
            case "custom":
                is_named = isinstance(data, dict) and isinstance(data.get("name"), str) and "payload" in data
                yield "custom", namespace, data if is_named else {"payload": data}
            case "tools":
                yield "tools", namespace, data
            case "tasks":
                yield from self._track_subgraphs(namespace, data)
                yield "tasks", namespace, data

    def _track_subgraphs(self, namespace: Namespace, task: Object) -> Iterator[Draft]:
        """A subgraph starts with its first task, and ends with the task that it runs in."""
        if "result" in task:
            status = "interrupted" if task["interrupts"] else "failed" if task["error"] else "completed"
            error = {"error": str(task["error"])} if status == "failed" else {}
            step = f"{task['name']}:{task['id']}"
            for inner in [one for one in reversed(self._open_subgraphs) if step in one]:
                yield from self._release_values(inner)
                yield "lifecycle", inner, {"event": status, **self._open_subgraphs.pop(inner), **error}
            return
        match task["input"]:
            case {"tool_call": {"id": str(call_id)}} | [{"type": "tool_call", "id": str(call_id)}]:
                self._tool_call_of_task[task["id"]] = call_id
        if namespace and namespace not in self._open_subgraphs:
            node, _, task_id = namespace[-1].partition(":")
            names = self._open_subgraphs[namespace] = {
                "graph_name": (task.get("metadata") or {}).get("lc_agent_name") or node
            }
            caller = self._tool_call_of_task.get(task_id)
            cause = {"cause": {"type": "toolCall", "tool_call_id": caller}} if caller else {}
            yield "lifecycle", namespace, {"event": "started", **names, **cause}


def _show_checkpoint(checkpoint: Object) -> Object:
    """Without `step`: `@langchain/react` takes a lower one for a replay, and keeps what an edit has replaced."""
    parent = checkpoint["parent_config"]
    shown = {"id": checkpoint["config"]["configurable"]["checkpoint_id"]}
    shown |= {"parent_id": parent["configurable"]["checkpoint_id"]} if parent else {}
    return shown | {"source": checkpoint["metadata"]["source"]}

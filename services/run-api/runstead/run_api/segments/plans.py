"""Checks what a caller asks of a graph."""

from collections.abc import Sequence
from typing import Any

from runstead.internal.limits import MAX_BODY_BYTES, check_size, check_text, invalid, parse_json
from runstead.internal.v1.segment_pb2 import SegmentPlan
from runstead.v1.graph_pb2 import Durability, GraphOptions
from runstead.v1.thread_service_pb2 import Superstep

_STREAM_MODES = ("values", "updates", "messages", "custom", "tasks", "checkpoints", "debug", "tools", "events")
_CONFIG = {"configurable": dict, "tags": list, "recursion_limit": int, "max_concurrency": int, "run_name": str}
_COMMAND = ("update", "goto", "resume")
_MAX_SUPERSTEPS = 100
_END = "__end__"


def parse_object(field: str, text: str) -> dict[str, Any] | None:
    value = parse_json(field, check_size(field, text, MAX_BODY_BYTES)) if text else None
    if value is not None and not isinstance(value, dict):
        raise invalid(f"{field} must be an object")
    return value


def check_plan(graph: GraphOptions, supersteps: Sequence[Superstep] = ()) -> SegmentPlan:
    if unknown := set(graph.stream_modes) - set(_STREAM_MODES):
        raise invalid(f"the stream mode {min(unknown)[:80]!r} is not one of {', '.join(_STREAM_MODES)}")
    if graph.durability not in Durability.values():
        raise invalid("durability must be sync, async or exit")
    for name, value in (parse_object("config", graph.config_json) or {}).items():
        if not isinstance(value, _CONFIG.get(name, ())):
            raise invalid(f"config takes {', '.join(f'{key} ({kind.__name__})' for key, kind in _CONFIG.items())}")
    checkpoint = graph.checkpoint
    for text in (checkpoint.checkpoint_id, *checkpoint.parents.values()):
        check_text("checkpoint_id", text)
    check_text("namespace", checkpoint.namespace, 4000)
    parse_object("client", graph.client_json)
    command_of(graph.command_json)
    if len(supersteps) > _MAX_SUPERSTEPS or not all(step.updates for step in supersteps):
        raise invalid(f"there may be at most {_MAX_SUPERSTEPS} supersteps, and each needs an update")
    for update in (update for step in supersteps for update in step.updates):
        parse_json("values", update.values_json or "null")
        command_of(update.command_json)
    return SegmentPlan(graph=graph, supersteps=supersteps)


def command_of(text: str) -> dict[str, Any]:
    command = parse_object("command", text) or {}
    if command.keys() - set(_COMMAND):
        raise invalid(f"command takes {', '.join(_COMMAND)}")
    return command


def privileged_part(plan: SegmentPlan) -> str | None:
    """What in the plan would let a caller speak for a declared agent's model or tools, or read its prompt."""
    command = command_of(plan.graph.command_json)
    if plan.supersteps or command.get("update") or command.get("goto") not in (None, _END, [_END]):
        return "changing a declared agent's state"
    return "the stream mode events of a declared agent" if "events" in plan.graph.stream_modes else None

"""What a checkpoint of the run's own graph leads to. That decides which saves can share a commit."""

from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.types import TASKS
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Send


@dataclass(frozen=True, slots=True)
class NextStep:
    after: str  # the checkpoint's id
    most_tasks: int
    # The model's id for the call, if the step is one tool call with no middleware of the user's around it.
    lone_call: str | None


def foresee(graph: Pregel[Any, Any, Any, Any], checkpoint: Checkpoint, *, declared: bool) -> NextStep | None:
    """`None` if it cannot be told. A `declared` agent's middleware is Runstead's own."""
    updated, triggers = checkpoint.get("updated_channels"), graph.trigger_to_nodes
    if updated is None or not triggers:
        return None
    sends: list[Send] = checkpoint["channel_values"].get(TASKS) or []
    tasks = len(sends) + len({node for channel in updated for node in triggers.get(channel, ())})
    lone_call = _tool_call_id(graph, sends[0], declared) if tasks == len(sends) == 1 else None
    return NextStep(checkpoint["id"], tasks, lone_call)


def _tool_call_id(graph: Pregel[Any, Any, Any, Any], send: Send, declared: bool) -> str | None:
    match getattr(graph.nodes.get(send.node), "bound", None), send.arg:
        case node, [{"type": "tool_call", "id": str(call_id)}] if type(node) is ToolNode:
            return call_id if declared or not (node._wrap_tool_call or node._awrap_tool_call) else None
    return None

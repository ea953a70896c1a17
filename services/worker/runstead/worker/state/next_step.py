"""What a checkpoint of the run's own graph leads to. That decides which saves can share a commit."""

from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.types import TASKS
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Send


@dataclass(frozen=True, slots=True)
class NextStep:
    after: str  # the checkpoint's id
    most_tasks: int
    # The tool and the model's id for the call, if the step is one tool call whose result no node or middleware acts on.
    lone_call: tuple[str, str] | None


def foresee(graph: Pregel[Any, Any, Any, Any], checkpoint: Checkpoint, *, declared: bool) -> NextStep | None:
    """`None` if it cannot be told. A `declared` agent's middleware is Runstead's own."""
    updated, triggers = checkpoint.get("updated_channels"), graph.trigger_to_nodes
    if updated is None or not triggers:
        return None
    sends: list[Send] = checkpoint["channel_values"].get(TASKS) or []
    tasks = len(sends) + len({node for channel in updated for node in triggers.get(channel, ())})
    lone_call = None
    if tasks == len(sends) == 1 and _is_plain_tool_node(graph, sends[0].node, declared):
        match sends[0].arg:
            case [{"type": "tool_call", "name": str(tool), "id": str(call_id)}]:
                lone_call = tool, call_id
    return NextStep(checkpoint["id"], tasks, lone_call)


def _is_plain_tool_node(graph: Pregel[Any, Any, Any, Any], name: str, declared: bool) -> bool:
    """As `create_agent` makes it, with no middleware or router of the user's."""
    if not (isinstance(graph, CompiledStateGraph) and name in graph.nodes):
        return False
    node = graph.nodes[name].bound
    routers = [getattr(branch.path, "func", None) for branch in graph.builder.branches.get(name, {}).values()]
    return (
        type(node) is ToolNode
        and (declared or not (node._wrap_tool_call or node._awrap_tool_call))
        and all(getattr(router, "__module__", None) == create_agent.__module__ for router in routers)
    )

"""What goes into a run's graph, and what comes out: its input and context, and its output or error."""

import contextlib
import dataclasses
import json
from collections.abc import Iterable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langgraph.errors import GraphRecursionError
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from runstead.internal.limits import MAX_BODY_BYTES, MAX_OUTPUT_BYTES
from runstead.internal.v1.lease_pb2 import Lease
from runstead.worker.graphs.factories import Graph
from runstead.worker.runtime.outcomes import Failed, Stop
from runstead.worker.sanitize import bounded_json, describe, truncate

_MAX_TEXT_CHARS = MAX_BODY_BYTES // 8
# This much text in common with a system prompt counts as quoting it.
_QUOTE_CHARS = 20


def read_input(lease: Lease, *, declared: bool) -> Any:
    """run-api has checked this too, but the agent may have changed while the run was queued."""
    given = json.loads(lease.input_json)
    if not declared or isinstance(given, str):
        return given
    refusal = Stop(
        Failed("invalid_input", f'{lease.agent} takes a string, or {{"messages": [...]}} with only user messages')
    )
    if not (isinstance(given, dict) and given.keys() == {"messages"} and given["messages"]):
        raise refusal
    try:
        messages = convert_to_messages(as_list(given["messages"]))
    except (ValueError, KeyError, TypeError, NotImplementedError):
        raise refusal from None
    if not all(isinstance(message, HumanMessage) for message in messages):
        raise refusal
    return {"messages": messages}


def input_for(graph: Graph, run_input: Any) -> Any:
    """A string stands for one user message. An entrypoint of the functional API gets it as it is."""
    if not isinstance(run_input, str) or not isinstance(graph, CompiledStateGraph):
        return run_input
    if "messages" not in graph.channels:
        raise Stop(Failed("invalid_input", "this agent's graph has no `messages`, so its input must be an object"))
    return {"messages": [HumanMessage(run_input)]}


def context_for(graph: Graph, given: Any) -> Any:
    """A run without a context gets the defaults of the graph's schema, as on LangGraph's own server."""
    schema: Any = graph.context_schema
    if given is not None or not isinstance(schema, type):
        return given
    if issubclass(schema, dict):  # a TypedDict
        return {}
    if issubclass(schema, BaseModel) or dataclasses.is_dataclass(schema):
        with contextlib.suppress(TypeError, ValueError):  # a field has no default, but the graph may never read it
            return schema()
    return None


def as_list(messages: Any) -> list[Any]:
    return messages if isinstance(messages, list) else [messages]


def output_json(state: Any) -> str:
    messages = messages_in(state)
    if messages is None:
        return bounded_json(state, MAX_OUTPUT_BYTES)
    reply = next((message.text for message in reversed(messages) if isinstance(message, AIMessage)), "")
    output = {"text": truncate(str(reply), _MAX_TEXT_CHARS)}
    if state.get("structured_response") is not None:
        output["structured_response"] = state["structured_response"]
    return bounded_json(output, MAX_OUTPUT_BYTES)


def messages_in(state: Any) -> list[BaseMessage] | None:
    """The state's chat messages, or `None` if it has no such list."""
    if not (isinstance(state, dict) and isinstance(state.get("messages"), list)):
        return None
    if any(isinstance(message, str) for message in state["messages"]):
        return None
    try:
        return convert_to_messages(state["messages"])
    except (ValueError, KeyError, TypeError, NotImplementedError):
        return None


def failure_of(error: BaseException, system_prompts: Iterable[str]) -> Failed:
    if isinstance(error, GraphRecursionError):
        return Failed("max_steps_exceeded", "the graph or a subgraph reached its recursion_limit")
    message = describe(error)
    if any(_quotes(message, prompt) for prompt in system_prompts if prompt):
        message = f"{type(error).__name__} (its text quotes the system prompt, so only the worker's log has it)"
    return Failed("agent_error", message)


def _quotes(message: str, prompt: str) -> bool:
    size = min(_QUOTE_CHARS, len(prompt))
    return any(message[start : start + size] in prompt for start in range(len(message) - size + 1))

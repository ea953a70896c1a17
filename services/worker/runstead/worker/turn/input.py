"""A run's input, as its graph takes it."""

import json
from typing import Any

from langchain_core.messages import HumanMessage, convert_to_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from runstead.internal.v1.lease_pb2 import Lease
from runstead.worker.stops import Fail


def read_input(lease: Lease, *, declared: bool) -> Any:
    """run-api has checked this too, but the agent may have changed while the run was queued."""
    given = json.loads(lease.input_json)
    if not declared or isinstance(given, str):
        return given
    refusal = Fail("invalid_input", f'{lease.agent} takes a string, or {{"messages": [...]}} with only user messages')
    if not (isinstance(given, dict) and given.keys() == {"messages"} and given["messages"]):
        raise refusal
    try:
        messages = convert_to_messages(as_list(given["messages"]))
    except (ValueError, KeyError, TypeError, NotImplementedError):
        raise refusal from None
    if not all(isinstance(message, HumanMessage) for message in messages):
        raise refusal
    return {"messages": messages}


def for_graph(run_input: Any, graph: Pregel[Any, Any, Any, Any]) -> Any:
    """A string stands for one user message. An entrypoint of the functional API gets it as it is."""
    if not isinstance(run_input, str) or not isinstance(graph, CompiledStateGraph):
        return run_input
    if "messages" not in graph.channels:
        raise Fail("invalid_input", "this agent's graph has no `messages`, so its input must be an object")
    return {"messages": [HumanMessage(run_input)]}


def as_list(messages: Any) -> list[Any]:
    return messages if isinstance(messages, list) else [messages]

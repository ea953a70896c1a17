"""What goes into a run's graph, and what comes out: its input, and its output or error."""

import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.errors import GraphRecursionError
from langgraph.graph.state import CompiledStateGraph

from runstead.internal.limits import MAX_BODY_BYTES, MAX_OUTPUT_BYTES
from runstead.internal.v1.lease_pb2 import Lease
from runstead.worker.graphs.factories import Graph
from runstead.worker.runtime.outcomes import Failed, Stop
from runstead.worker.sanitize import describe, result_json, truncate

_MAX_TEXT_CHARS = MAX_BODY_BYTES // 8
# This much text in common with a system prompt counts as quoting it.
_QUOTE_CHARS = 20


def read_input(lease: Lease, *, declared: bool) -> Any:
    """run-api has checked this too, but the agent may have changed while the run was queued."""
    given = json.loads(lease.input_json)
    if not declared or given is None or isinstance(given, str):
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


def as_list(messages: Any) -> list[Any]:
    return messages if isinstance(messages, list) else [messages]


def as_messages(value: Any) -> list[BaseMessage] | None:
    """The value as chat messages, or `None` if it is no list of them."""
    if not isinstance(value, list) or any(isinstance(message, str) for message in value):
        return None
    try:
        return convert_to_messages(value)
    except (ValueError, KeyError, TypeError, AttributeError, NotImplementedError):
        return None


def messages_in(state: Any) -> list[BaseMessage] | None:
    return as_messages(state.get("messages")) if isinstance(state, dict) else None


def input_messages(graph_input: Any) -> list[BaseMessage]:
    given = as_list(graph_input.get("messages")) if isinstance(graph_input, dict) else []
    return as_messages([HumanMessage(one) if isinstance(one, str) else one for one in given]) or []


def output_json(output: Any, earlier: Sequence[BaseMessage]) -> str:
    """What the graph returned, with the turn's reply as `text` in place of the whole conversation.

    `earlier` are messages that the graph did not write in this turn. The last of them marks where the turn began.
    """
    messages = messages_in(output)
    if messages is None:
        return result_json(output, MAX_OUTPUT_BYTES)
    rest = {key: value for key, value in output.items() if key != "messages"}
    if rest.get("structured_response") is None:
        rest.pop("structured_response", None)
    reply = _reply(_since(messages, earlier), is_structured="structured_response" in rest)
    own_text = rest.pop("text", "")
    return result_json({"text": truncate(reply, _MAX_TEXT_CHARS) or own_text, **rest}, MAX_OUTPUT_BYTES)


def _since(history: list[BaseMessage], earlier: Sequence[BaseMessage]) -> list[BaseMessage]:
    if not earlier:
        return history
    mark, newest_first = earlier[-1], range(len(history) - 1, -1, -1)
    places = [place for place in newest_first if (history[place].type, history[place].text) == (mark.type, mark.text)]
    if mark.type != "human" and len(earlier) - 1 in places:  # the graph may have said the same again since
        return history[len(earlier) :]
    # If the graph has rewritten or removed the mark, the user's last message is the next best.
    places = places or [place for place in newest_first if history[place].type == "human"]
    return history[places[0] + 1 :] if places else history


def _reply(turn: list[BaseMessage], *, is_structured: bool) -> str:
    """A turn that ends with tools' results, as `return_direct` makes it, has those for its reply."""
    results = list(itertools.takewhile(lambda message: isinstance(message, ToolMessage), reversed(turn)))
    if results and not is_structured:
        return "\n\n".join(result.text for result in reversed(results))
    return next((str(message.text) for message in reversed(turn) if isinstance(message, AIMessage)), "")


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

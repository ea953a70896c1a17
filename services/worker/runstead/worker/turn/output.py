"""A finished graph's state, as its run's output."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages

from runstead.internal.limits import MAX_BODY_BYTES
from runstead.worker.sanitize import bounded_json, truncate

_MAX_TEXT_CHARS = MAX_BODY_BYTES // 8


def output_json(state: Any) -> str:
    messages = messages_in(state)
    if messages is None:
        return bounded_json(state)
    reply = next((message.text for message in reversed(messages) if isinstance(message, AIMessage)), "")
    output = {"text": truncate(str(reply), _MAX_TEXT_CHARS)}
    if state.get("structured_response") is not None:
        output["structured_response"] = state["structured_response"]
    return bounded_json(output)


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

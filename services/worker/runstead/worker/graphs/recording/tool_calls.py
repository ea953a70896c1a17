"""One call of an ordinary tool."""

import copy
import json
import sys
from typing import Any
from uuid import uuid4

from langchain_core.messages import ToolMessage
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES
from langgraph.types import Command

from runstead.internal.limits import MAX_INPUT_BYTES, MAX_NAME_CHARS, scrub
from runstead.internal.v1.commit_pb2 import Fact
from runstead.v1.trace_pb2 import CALL_STATUS_FAILED, CALL_STATUS_RUNNING, CALL_STATUS_SUCCEEDED, CallStatus, ToolCall
from runstead.worker.graphs.recording.replies import clean_text
from runstead.worker.graphs.recording.steps import Stopwatch
from runstead.worker.sanitize import bounded_json, error_text

# About 64,000 tokens.
MAX_RESULT_CHARS = 256 * 1024


class OpenToolCall:
    def __init__(self, name: str, args: Any, tool_call_id: str | None, step: int) -> None:
        self._record = ToolCall(
            call_id=str(uuid4()),
            tool_call_id=tool_call_id and scrub(tool_call_id)[:MAX_NAME_CHARS],
            step=step,
            name=scrub(name)[:MAX_NAME_CHARS],
            args_json=recorded_json(args),
            status=CALL_STATUS_RUNNING,
        )
        self._stopwatch = Stopwatch(self._record)

    def fact(self) -> Fact:
        return Fact(tool_call=self._record)

    def returned(self, output: Any) -> Fact:
        messages = _tool_messages(output)
        self._record.result_json = recorded_json(_result_in(messages[0]) if messages else output)
        if messages and messages[0].status == "error":
            return self.end(CALL_STATUS_FAILED, error=error_text(messages[0].text))
        return self.end(CALL_STATUS_SUCCEEDED)

    def end(self, status: CallStatus.ValueType, *, error: str | None = None) -> Fact:
        self._stopwatch.stop()
        self._record.status = status
        if error:
            self._record.error = error
        return self.fact()


def is_replayed_as_it_is(metadata: dict[str, Any] | None) -> bool:
    """An effect's guard answers for it, and reading a skill is part of the version that a replay tries."""
    return metadata is not None and not metadata.keys().isdisjoint(("runstead_effect", "runstead_skills"))


def recorded_json(value: Any) -> str:
    """Arguments or a result, as the trace keeps them."""
    return bounded_json(value, file_bytes=MAX_INPUT_BYTES)


def as_content(result: Any) -> str | list[Any]:
    """What a model was shown of a recorded result."""
    if isinstance(result, str):
        return result
    blocks = result if isinstance(result, list) else []
    if blocks and all(isinstance(one, dict) and one.get("type") in TOOL_MESSAGE_BLOCK_TYPES for one in blocks):
        return blocks
    return json.dumps(result, ensure_ascii=False)


def scrub_result(output: Any) -> None:
    """Replace, in place, what no provider would take. The length is the graph's own affair: it may use a file."""
    for message in _tool_messages(output):
        clean_text(message, sys.maxsize)


def shorten_result(output: Any) -> None:
    """Cut, in place, whatever part of a tool's output is on its way to a model. Pictures stay whole."""
    for message in _tool_messages(output):
        clean_text(message, MAX_RESULT_CHARS)


def _tool_messages(output: Any) -> list[ToolMessage]:
    if isinstance(output, Command) and isinstance(output.update, dict):
        output = output.update.get("messages")
    return [one for one in (output if isinstance(output, list) else [output]) if isinstance(one, ToolMessage)]


def _result_in(message: ToolMessage) -> Any:
    short = message.model_copy(update={"content": copy.deepcopy(message.content)})
    shorten_result(short)
    return _parse_if_dumped(short.content)


def _parse_if_dumped(content: Any) -> Any:
    """LangChain gives a model a tool's dict or list as JSON text. The ledger keeps the value that it was."""
    if not isinstance(content, str) or not content.startswith(("{", "[")):
        return content
    try:
        value = json.loads(content)
        return value if json.dumps(value, ensure_ascii=False, allow_nan=False) == content else content
    except (ValueError, RecursionError):
        return content

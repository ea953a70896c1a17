"""Prompts, replies, arguments and results as attributes, for a worker that has been asked to show them."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from runstead.internal.finish_reasons import finish_reason_of
from runstead.internal.limits import dump_json
from runstead.internal.v1.checkpoint_pb2 import Content
from runstead.internal.v1.commit_pb2 import ModelCallFact
from runstead.v1.trace_pb2 import ToolCall
from runstead.worker.graphs.state.messages import is_message
from runstead.worker.redaction import redact
from runstead.worker.sanitize import exact_json, truncate
from runstead.worker.tracing.names import finish_reason_name

_MAX_TEXT_CHARS = 16_000
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


class Transcript:
    """Shows each message once, on the first call that has it, so that a trace grows with a run and not its square."""

    def __init__(self) -> None:
        self._unshown: dict[int, bytes] = {}

    def keep(self, content: Content) -> None:
        if is_message(content.body):
            self._unshown[content.number] = content.body

    def of_model_call(self, fact: ModelCallFact) -> dict[str, str]:
        prompt = (number for span in fact.prompt for number in range(span.first, span.last + 1))
        return {"gen_ai.input.messages": self._show(prompt), "gen_ai.output.messages": self._show([fact.completion])}

    def of_tool_call(self, call: ToolCall) -> dict[str, str]:
        texts = {"gen_ai.tool.call.arguments": call.args_json, "gen_ai.tool.call.result": call.result_json}
        return {name: _text(text) for name, text in texts.items() if text}

    def _show(self, numbers: Iterable[int]) -> str:
        bodies = filter(None, (self._unshown.pop(number, None) for number in numbers))
        return dump_json([_message(json.loads(body)) for body in bodies])


def _message(fields: dict[str, Any]) -> dict[str, Any]:
    kind = fields.get("type", "")
    message = {"role": fields.get("role") or _ROLES.get(kind, kind), "parts": list(_parts(fields))}
    if message["role"] == "assistant":
        message["finish_reason"] = finish_reason_name(finish_reason_of(fields))
    return message


def _parts(fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
    content = fields.get("content", "")
    if "tool_call_id" in fields:
        yield {"type": "tool_call_response", "id": fields["tool_call_id"], "response": _text(content)}
    elif content:
        yield {"type": "text", "content": _text(content)}
    for call in fields.get("tool_calls", ()):
        yield {"type": "tool_call", "id": call.get("id"), "name": call["name"], "arguments": _text(call.get("args"))}


def _text(value: object) -> str:
    return truncate(redact(value if isinstance(value, str) else exact_json(value)), _MAX_TEXT_CHARS)

"""OpenAI's chat completions, answered by a script instead of a model."""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from runstead._local.standins.server import Exchange, StandIn

Message = dict[str, Any]


@dataclass
class Call:
    name: str
    arguments: str
    id: str | None = None


@dataclass
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    finish_reason: str | None = None
    usage: dict[str, Any] | None = field(
        default_factory=lambda: {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    )


def call(name: str, /, **arguments: object) -> Call:
    return Call(name, json.dumps(arguments))


class ScriptedModel(StandIn):
    def __init__(self, script: Callable[[list[Message]], Reply]) -> None:
        super().__init__()
        self.base_url = f"{self.url}/v1"
        self._script = script

    def answer(self, exchange: Exchange) -> None:
        reply = self._script(exchange.body["messages"])
        if exchange.body.get("stream"):
            exchange.stream(frames(exchange.body, reply, piece_chars=80))
        else:
            exchange.reply(completion(exchange.body, reply))


def completion(request: dict[str, Any], reply: Reply) -> dict[str, Any]:
    calls = {"tool_calls": [_tool_call(one, one.arguments) for one in reply.calls]} if reply.calls else {}
    message = {"role": "assistant", "content": reply.text or None, **calls}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    return {**_envelope(request, "chat.completion"), "choices": [choice], "usage": reply.usage}


def frames(request: dict[str, Any], reply: Reply, piece_chars: int = 12) -> Iterator[str]:
    """Text and arguments arrive in pieces, and usage only if it was asked for, as from OpenAI."""
    envelope = _envelope(request, "chat.completion.chunk")

    def frame(delta: dict[str, Any], finish_reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return f"data: {json.dumps({**envelope, 'choices': [choice]})}"

    first, *rest = _pieces(reply.text, piece_chars)
    yield frame({"role": "assistant", "content": first})
    yield from (frame({"content": piece}) for piece in rest)
    for index, one in enumerate(reply.calls):
        first, *rest = _pieces(one.arguments, piece_chars)
        yield frame({"tool_calls": [{"index": index, **_tool_call(one, first)}]})
        yield from (frame({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}) for piece in rest)
    yield frame({}, _finish_reason(reply))
    if reply.usage and (request.get("stream_options") or {}).get("include_usage"):
        yield f"data: {json.dumps({**envelope, 'choices': [], 'usage': reply.usage})}"
    yield "data: [DONE]"


def _pieces(text: str, piece_chars: int) -> list[str]:
    size = max(piece_chars, len(text) // 200)
    return [text[start : start + size] for start in range(0, len(text) or 1, size)]


def _envelope(request: dict[str, Any], kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": kind, "created": 0, "model": request["model"]}


def _tool_call(one: Call, arguments: str) -> dict[str, Any]:
    function = {"name": one.name, "arguments": arguments}
    return {"id": one.id or f"call_{uuid.uuid4().hex[:16]}", "type": "function", "function": function}


def _finish_reason(reply: Reply) -> str:
    return reply.finish_reason or ("tool_calls" if reply.calls else "stop")

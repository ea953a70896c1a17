"""A model's replies as the commands protocol streams them: each content block starts, grows and finishes.

LangChain says which blocks a message has, whatever its provider. Its own converter to these events is private.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from runstead.gateway.langgraph.fields import Object

# The field of a block that comes in pieces.
_GROWING = {"text": "text", "reasoning": "reasoning", "tool_call_chunk": "args", "server_tool_call_chunk": "args"}
_CALLS = ("tool_call", "tool_call_chunk", "invalid_tool_call")


@dataclass
class _Reply:
    namespace: tuple[str, ...]
    node: str | None
    # By a block's type and its provider's index: our index, and the block so far.
    blocks: dict[object, tuple[int, Object]] = field(default_factory=dict)
    metadata: Object = field(default_factory=dict)
    usage: Any = None

    def add(self, piece: Object, *, is_whole: bool) -> Iterator[Object]:
        kind, provider_index = piece["type"], piece.pop("index", None)
        growing = _GROWING.get(kind)
        stands_alone = is_whole or (provider_index is None and growing != kind)
        key = len(self.blocks) if stands_alone else (kind, provider_index)
        if key not in self.blocks:
            start = piece | ({growing: ""} if growing else {})
            self.blocks[key] = len(self.blocks), dict(start)
            yield {"event": "content-block-start", "index": len(self.blocks) - 1, "content": start}
        index, block = self.blocks[key]
        block |= {name: value for name, value in piece.items() if value and name != growing}
        if growing and (more := piece.get(growing)):
            block[growing] += more
            delta: Object = {"type": f"{kind}-delta", kind: more}
            if growing == "args":
                delta = {"type": "block-delta", "fields": dict(block)}
            yield {"event": "content-block-delta", "index": index, "delta": delta}

    def finish(self) -> Iterator[Object]:
        for index, block in self.blocks.values():
            yield {"event": "content-block-finish", "index": index, "content": _finished(block)}
        yield {"event": "message-finish", "metadata": self.metadata, **({"usage": self.usage} if self.usage else {})}


class Replies:
    """The replies of one run. Other messages reach a client with the state's values."""

    def __init__(self) -> None:
        self._open: dict[str, _Reply] = {}
        self._finished: set[str] = set()

    def translate(self, message: Object, namespace: tuple[str, ...], node: str | None) -> Iterator[Object]:
        if message["type"] in ("ai", "AIMessageChunk") and message["id"] not in self._finished:
            for event in self._translate(message, namespace, node):
                yield _addressed(event, message["id"])

    def break_off(self) -> Iterator[tuple[tuple[str, ...], Object, str | None]]:
        """Ends the replies that a crash, a failure or a cancel has left unfinished."""
        while self._open:
            message_id, reply = self._open.popitem()
            error = {"event": "error", "message": "the reply was broken off"}
            yield reply.namespace, _addressed(error, message_id), reply.node

    def _translate(self, message: Object, namespace: tuple[str, ...], node: str | None) -> Iterator[Object]:
        from langchain_core.messages.ai import AIMessage, AIMessageChunk, add_usage  # slow, and few clients need it

        message_id, is_whole = message["id"], message["type"] == "ai"
        if message_id not in self._open:
            self._open[message_id] = _Reply(namespace, node)
            yield {"event": "message-start", "role": "ai", "metadata": {"langgraph_node": node}}
        reply = self._open[message_id]
        reply.metadata |= message["response_metadata"]
        if usage := message.get("usage_metadata"):
            reply.usage = add_usage(reply.usage, usage)
        fields: dict[str, Any] = message | {"response_metadata": reply.metadata}
        content = (AIMessage if is_whole else AIMessageChunk)(**fields)
        pieces = [dict(block) for block in content.content_blocks if block["type"] not in _CALLS]
        for piece in pieces + message["tool_calls" if is_whole else "tool_call_chunks"]:
            yield from reply.add(piece, is_whole=is_whole)
        if is_whole or message.get("chunk_position") == "last":
            self._finished.add(message_id)
            yield from self._open.pop(message_id).finish()


def _addressed(event: Object, message_id: str) -> Object:
    """Replies may interleave. The Python client tells them apart by `id`, and the JS client by `run_id`."""
    return event | {"id": message_id, "run_id": message_id}


def _finished(block: Object) -> Object:
    if _GROWING.get(block["type"]) != "args":
        return block
    try:
        arguments = json.loads(block["args"] or "{}", parse_constant=str)
    except (ValueError, RecursionError) as error:
        return block | {"type": "invalid_tool_call", "error": str(error)}
    return block | {"type": block["type"].removesuffix("_chunk"), "args": arguments}

"""Rebuilds prompts and replies from a thread's contents, in OpenAI's chat form."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from runstead.internal.finish_reasons import finish_reason_of, is_whole
from runstead.internal.limits import dump_json
from runstead.internal.postgres import Transaction
from runstead.run_api.checkpoints.load import read_contents, read_stored_contents

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


class Messages:
    """Reads and converts each message once, however many prompts it is in."""

    def __init__(self, transaction: Transaction, org_id: str, thread_key: str, *, whole: bool = False) -> None:
        """Unless `whole`, they have references in place of attachments."""
        self._read = read_contents if whole else read_stored_contents
        self._transaction = transaction
        self._thread = org_id, thread_key
        self._json: dict[int, str] = {}

    async def read(self, spans: Iterable[Sequence[int]]) -> list[str]:
        """Each message as JSON. Those that have been erased are left out."""
        numbers = [number for first, last in spans for number in range(first, last + 1)]
        missing = set(numbers) - self._json.keys()
        while missing:
            contents = await self._read(self._transaction, *self._thread, [(number, number) for number in missing])
            self._json |= {content.number: dump_json(chat_form(json.loads(content.body))) for content in contents}
            missing = {number for number in missing if number > contents[-1].number} if contents else set()
        return [self._json[number] for number in numbers if number in self._json]


def chat_form(fields: dict[str, Any]) -> dict[str, Any]:
    """From the fields of a LangChain message. A reply that is not whole has its `finish_reason`."""
    kind = fields.get("type", "")
    message = {"role": fields.get("role") or _ROLES.get(kind, kind), "content": fields.get("content", "")}
    if calls := [*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ())]:
        message["tool_calls"] = [_tool_call(call) for call in calls]
    if message["role"] == "assistant" and not is_whole(reason := finish_reason_of(fields)):
        message["finish_reason"] = reason
        if refusal := fields.get("additional_kwargs", {}).get("refusal"):
            message["refusal"] = refusal
    return message | {name: fields[name] for name in ("tool_call_id", "name") if fields.get(name)}


def _tool_call(call: dict[str, Any]) -> dict[str, Any]:
    args = call.get("args")  # text, if the model's was not valid JSON
    function = {"name": call.get("name"), "arguments": args if isinstance(args, str) else dump_json(args or {})}
    return {"id": call.get("id"), "type": "function", "function": function}

"""Gives a result to each tool call that a history has left open, since providers refuse a history with one."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from langchain_core.messages import AIMessage, ToolMessage

from runstead.internal.v1.checkpoint_pb2 import RecallToolCallsRequest
from runstead.internal.v1.lease_pb2 import Fence
from runstead.v1.trace_pb2 import CallStatus, ToolCall
from runstead.worker.graphs.recording.tool_calls import as_content
from runstead.worker.graphs.turn import as_messages
from runstead.worker.runtime.run_api import RunApi

_NOT_PERFORMED = "Error: the conversation was interrupted before this call was made. It was not performed."
_UNKNOWN = "Error: the conversation was interrupted during this call. It may or may not have been performed."


def calls_of(message: object) -> list[Any]:
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls] if isinstance(message, AIMessage) else []
    return [call for call in calls if call["id"]]


def answered_in(history: object) -> set[str]:
    """The ids of the calls whose results it holds."""
    return {message.tool_call_id for message in as_messages(history) or () if isinstance(message, ToolMessage)}


class OpenCalls:
    def __init__(self, run_api: RunApi, fence: Fence) -> None:
        self._run_api = run_api
        self._fence = fence

    async def close_last(self, history: Any, answered_next: Collection[str]) -> Any:
        """Close the calls that the history ends with, but for those that the next input answers.

        Like `close_all`, it returns the very same object if that needs no change or is no list of messages.
        """
        messages = as_messages(history) or []
        last = max((place for place, one in enumerate(messages) if not isinstance(one, ToolMessage)), default=None)
        if last is None:
            return history
        answered = answered_in(messages[last:]) | set(answered_next)
        calls = [call for call in calls_of(messages[last]) if call["id"] not in answered]
        if not calls:
            return history
        request = RecallToolCallsRequest(fence=self._fence, tool_call_ids=[call["id"] for call in calls])
        recalled = (await self._run_api.call(self._run_api.checkpoints.RecallToolCalls, request)).tool_calls
        reused = answered_in(messages)
        results = [_result(call, _record_of(call, recalled, id_is_reused=call["id"] in reused)) for call in calls]
        for result in results:  # a graph and its subgraph may both hold the call, and merge their messages by id
            result.id = str(uuid5(NAMESPACE_OID, f"{messages[last].id or last} {result.tool_call_id}"))
        return [*history, *results]

    async def close_all(self, history: Any, answered_next: Collection[str]) -> Any:
        """Close earlier calls too, and drop results that follow no call. A failed run's input may have had either."""
        if not (messages := as_messages(history)):
            return history
        mended: list[Any] = []
        waiting: set[str] = set()
        for stored, message in zip(history, messages, strict=True):
            if not isinstance(message, ToolMessage):
                mended = await self.close_last(mended, ()) if waiting else mended
                waiting = {call["id"] for call in calls_of(message)}
            elif message.tool_call_id in waiting:
                waiting.remove(message.tool_call_id)
            elif _is_conversation(messages):
                continue
            mended.append(stored)
        mended = await self.close_last(mended, answered_next)
        return history if list(map(id, mended)) == list(map(id, history)) else mended


def _is_conversation(messages: Iterable[Any]) -> bool:
    """As opposed to a list in which a graph collects its tools' results."""
    return any(message.type == "human" for message in messages)


def _record_of(call: Any, recalled: Sequence[ToolCall], *, id_is_reused: bool) -> ToolCall | None:
    """Some models number their calls afresh in each turn, and an older call's result must not stand for this one."""
    for record in reversed(recalled):
        if (record.tool_call_id, record.name) != (call["id"], call["name"]):
            continue
        args = json.loads(record.args_json or "{}")
        if not id_is_reused or (isinstance(call["args"], dict) and args == {**args, **call["args"]}):
            return record
    return None


def _result(call: Any, record: ToolCall | None) -> ToolMessage:
    if record is not None and record.status == CallStatus.CALL_STATUS_SUCCEEDED:
        content = as_content(json.loads(record.result_json or "null"))
        return ToolMessage(content, tool_call_id=call["id"], name=call["name"])
    if record is None or record.status == CallStatus.CALL_STATUS_WAITING:
        text = _NOT_PERFORMED
    elif record.status == CallStatus.CALL_STATUS_ABANDONED and record.effect and not record.idempotency_key:
        text = _NOT_PERFORMED  # it was never claimed
    elif record.status in (
        CallStatus.CALL_STATUS_RUNNING,
        CallStatus.CALL_STATUS_ABANDONED,
        CallStatus.CALL_STATUS_UNKNOWN,
    ):
        text = _UNKNOWN
    else:
        text = f"Error: {record.error}"
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")

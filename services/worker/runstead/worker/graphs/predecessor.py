"""Closes what a thread's last run left open when it was cancelled or failed. Its tasks are never resumed."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue
from langgraph.constants import END
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from runstead.internal.v1.checkpoint_pb2 import RecallToolCallsRequest
from runstead.internal.v1.lease_pb2 import Lease
from runstead.v1.trace_pb2 import CallStatus, ToolCall
from runstead.worker.graphs.turn import as_list, messages_in
from runstead.worker.runtime.run_api import RunApi

_NOT_PERFORMED = "Error: the conversation was interrupted before this call was made. It was not performed."
_UNKNOWN = "Error: the conversation was interrupted during this call. It may or may not have been performed."


async def close_turn(
    graph: Pregel[Any, Any, Any, Any], state: StateSnapshot, graph_input: Any, lease: Lease, run_api: RunApi
) -> Any:
    """Give each open call a result, since providers refuse a history with one. Returns the input to go on with."""
    # These checkpoints must not bear this run's id, as its input is still to come.
    thread = RunnableConfig(configurable={"thread_id": lease.thread_id})
    if state.tasks:
        await graph.aupdate_state(thread, None, as_node=END)  # keeps what finished tasks wrote
    history = messages_in(state.values)
    if not (history and isinstance(graph_input, dict) and isinstance(graph, CompiledStateGraph)):
        return graph_input
    if isinstance(graph.channels["messages"], LastValue):
        return graph_input
    takes_messages = "messages" in graph.builder.schemas[graph.builder.input_schema]
    new_messages = as_list(graph_input.get("messages", [])) if takes_messages else []
    calls = _open_calls(history, messages_in({"messages": new_messages}) or [])
    if not calls:
        return graph_input

    request = RecallToolCallsRequest(fence=lease.fence, tool_call_ids=[call["id"] for call in calls])
    recalled = (await run_api.call(run_api.checkpoints.RecallToolCalls, request)).tool_calls
    answered_ids = {message.tool_call_id for message in history if isinstance(message, ToolMessage)}
    results = [_result(call, _record_of(call, recalled, id_is_reused=call["id"] in answered_ids)) for call in calls]
    if takes_messages:
        return {**graph_input, "messages": [*results, *new_messages]}
    await graph.aupdate_state(thread, {"messages": results}, as_node=state.tasks[0].name if state.tasks else None)
    return graph_input


def _open_calls(history: list[BaseMessage], new_messages: list[BaseMessage]) -> list[Any]:
    answered = {message.tool_call_id for message in new_messages if isinstance(message, ToolMessage)}
    for message in reversed(history):
        if isinstance(message, AIMessage):
            calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
            return [call for call in calls if call["id"] and call["id"] not in answered]
        if not isinstance(message, ToolMessage):
            break
        answered.add(message.tool_call_id)
    return []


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
        result = json.loads(record.result_json or "null")
        text = result if isinstance(result, str) else record.result_json
        return ToolMessage(text, tool_call_id=call["id"], name=call["name"])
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

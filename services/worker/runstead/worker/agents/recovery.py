"""A declared agent's middleware: a failed model call is retried, and a mistake with a tool goes back to the model."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from runstead.worker.graphs import GraphBubbleUp, ToolResult
from runstead.worker.graphs.recording.tool_calls import shorten_result
from runstead.worker.models.retries import with_retries
from runstead.worker.runtime.tracebacks import report_failure
from runstead.worker.sanitize import describe


class ErrorRecovery(AgentMiddleware):
    """One class for both, since each middleware costs a task and a tracing wrapper for every call.

    LangGraph itself answers a call of an unknown tool, or with arguments of the wrong type.
    """

    def __init__(self, retry_times: int) -> None:
        self._retry_times = retry_times

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        response = await with_retries(lambda: handler(request), self._retry_times)
        reply = response.result[0]
        if isinstance(reply, AIMessage) and reply.invalid_tool_calls:
            response.result[:1] = _answer_unreadable_calls(reply)
        return response

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        try:
            result = await handler(request)
        except GraphBubbleUp:
            raise
        except Exception as error:  # noqa: BLE001 - whatever a user's tool raises is news for the model
            report_failure("a tool raised", error, tool=request.tool_call["name"])
            return _error(request.tool_call, describe(error))
        shorten_result(result)  # or every later request of the thread would be refused
        return result


def _answer_unreadable_calls(reply: AIMessage) -> list[BaseMessage]:
    """Keep each call in the history, but with empty arguments: many servers refuse a history with broken JSON.

    The answers are saved together with the calls, so the tool node never sees these as calls to make.
    """
    calls, answers = list(reply.tool_calls), []
    for unreadable in reply.invalid_tool_calls:
        call = ToolCall(name=unreadable["name"] or "unnamed", args={}, id=unreadable["id"], type="tool_call")
        calls.append(call)
        sent = (unreadable["args"] or "")[:500]
        answers.append(_error(call, f"The tool was not called: {unreadable['error']}. You sent: {sent}"))
    return [reply.model_copy(update={"tool_calls": calls, "invalid_tool_calls": []}), *answers]


def _error(call: ToolCall, text: str) -> ToolMessage:
    return ToolMessage(f"Error: {text}", name=call["name"], tool_call_id=call["id"], status="error")

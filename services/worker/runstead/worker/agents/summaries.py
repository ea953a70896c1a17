"""Keeps a long conversation within the model's reach."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, SummarizationMiddleware, ToolCallRequest
from langchain.agents.middleware.summarization import DEFAULT_SUMMARY_PROMPT
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, ToolMessage, get_buffer_string

from runstead.internal.project import Limits
from runstead.worker.graphs import ToolResult
from runstead.worker.models import with_retries
from runstead.worker.sanitize import truncate

# The estimate that LangChain's own token counter uses.
_CHARS_PER_TOKEN = 4


def summary_middleware(model: BaseChatModel, limits: Limits) -> list[AgentMiddleware[Any, Any]]:
    """Only what the limits ask for: the summariser is a node, and costs a checkpoint before each model call."""

    async def summarise(messages: list[AnyMessage]) -> str:
        prompt = DEFAULT_SUMMARY_PROMPT.format(messages=get_buffer_string(messages, format="xml"))
        return (await with_retries(lambda: model.ainvoke(prompt), limits.model_retry_times)).text

    middleware: list[AgentMiddleware[Any, Any]] = []
    if limits.summary_tool_result_token_limit:
        middleware.append(ShortToolResults(limits.summary_tool_result_token_limit))
    if limits.summary_threshold_tokens:
        middleware.append(
            SummarizationMiddleware(
                model,
                trigger=("tokens", limits.summary_threshold_tokens),
                keep=("messages", limits.summary_keep_messages),
                summarizer=summarise,
                # The default would drop all but the last 4,000 tokens unread.
                trim_tokens_to_summarize=None,
            )
        )
    return middleware


class ShortToolResults(AgentMiddleware[Any, Any]):
    """Cuts a long result before it joins the conversation. The trace has it as the tool returned it."""

    def __init__(self, max_tokens: int) -> None:
        self._max_chars = max_tokens * _CHARS_PER_TOKEN

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        result = await handler(request)
        # Half of a skill's instructions would be worse than none.
        if not isinstance(result, ToolMessage) or result.name == "read_skill" or len(result.text) <= self._max_chars:
            return result
        text = truncate(result.text, self._max_chars)
        files = [block for block in result.content if isinstance(block, dict) and block.get("type") != "text"]
        return result.model_copy(update={"content": [{"type": "text", "text": text}, *files] if files else text})

"""One request to a model, from its prompt to its cost."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCallChunk, UsageMetadata
from langchain_core.messages.ai import add_usage

from runstead.internal.finish_reasons import FINISH_REASON, finish_reason_of
from runstead.internal.limits import MAX_BODY_BYTES, MAX_NAME_CHARS, dump_json, scrub
from runstead.internal.v1.checkpoint_pb2 import Span
from runstead.internal.v1.commit_pb2 import Fact, ModelCallFact
from runstead.v1.event_pb2 import ModelDelta
from runstead.v1.run_pb2 import FINISH_REASON_UNSPECIFIED
from runstead.v1.trace_pb2 import CALL_STATUS_RUNNING, CallStatus, ModelCall
from runstead.worker.graphs.private.chat_models import OPENING_USAGE
from runstead.worker.graphs.recording.replies import mend_reply
from runstead.worker.graphs.recording.steps import Stopwatch
from runstead.worker.models.prices import Tariff, Tokens

_INT32_MAX = 2**31 - 1


class OpenModelCall:
    def __init__(
        self, model: str, tariff: Tariff | None, step: int, prompt: Sequence[Span], tools: Any, *, quiet: bool
    ) -> None:
        # Not LangChain's id for the call: a graph may choose that one, and use it twice.
        call = ModelCall(
            model_call_id=str(uuid4()), step=step, model=scrub(model)[:MAX_NAME_CHARS], status=CALL_STATUS_RUNNING
        )
        self._fact = ModelCallFact(call=call, prompt=prompt, tools_json=_tools_json(tools))
        self.record = self._fact.call
        self._stopwatch = Stopwatch(self.record)
        self._tariff = tariff
        self._quiet = quiet
        self._chars_shown = 0
        self._fragments: list[ToolCallChunk] = []
        self._usage: UsageMetadata | None = None
        self._prompt_only = False

    def fact(self) -> Fact:
        return Fact(model_call=self._fact)

    def delta(self, text: str) -> Fact | None:
        if self._quiet or not text or self._chars_shown >= MAX_BODY_BYTES:
            return None
        text = scrub(text[: MAX_BODY_BYTES - self._chars_shown])
        self._chars_shown += len(text)
        return Fact(delta=ModelDelta(model_call_id=self.record.model_call_id, text=text))

    def take_chunk(self, chunk: BaseMessage) -> None:
        if not isinstance(chunk, AIMessageChunk):
            return
        self._fragments += chunk.tool_call_chunks
        if opening := chunk.response_metadata.pop(OPENING_USAGE, None):
            # Its count of the reply is a placeholder.
            self._usage = opening | {"output_tokens": 0, "total_tokens": opening["input_tokens"]}
            self._prompt_only = True
        if chunk.usage_metadata:
            self._usage, self._prompt_only = _tally(self._usage, chunk.usage_metadata), False

    def take_reply(self, reply: AIMessage) -> Fact | None:
        """Mend the reply. If it came in one piece, return its text as one delta."""
        mend_reply(reply, self._fragments)
        self.record.finish_reason = FINISH_REASON.number(finish_reason_of(vars(reply))) or FINISH_REASON_UNSPECIFIED
        if self._usage is None:
            self._usage = reply.usage_metadata
        else:
            reply.usage_metadata = self._usage
        return None if self._chars_shown else self.delta(reply.text)

    def end(self, status: CallStatus.ValueType, *, completion: int = 0, error: str | None = None) -> Fact:
        record = self.record
        self._stopwatch.stop()
        record.status = status
        self._fact.completion = completion
        if error:
            record.error = error
        if tokens := _tokens_of(self._usage):
            record.prompt_tokens, record.cached_tokens = tokens.prompt, tokens.cache_read
            if not self._prompt_only:
                record.completion_tokens = tokens.completion
                if self._tariff:
                    cost, record.price_json = self._tariff.charge(tokens)
                    record.cost_usd = f"{cost.normalize():f}"
        return self.fact()


def _tools_json(tools: Any) -> str:
    if not tools:
        return ""
    try:
        text = scrub(dump_json([_in_openai_form(tool) for tool in tools]))
    except (TypeError, ValueError):
        # A custom model may keep its tools as objects of any kind.
        return ""
    return text if len(text) <= MAX_BODY_BYTES else ""


def _in_openai_form(tool: Any) -> Any:
    if isinstance(tool, dict) and "input_schema" in tool:
        function = {"name": tool.get("name"), "description": tool.get("description", "")}
        return {"type": "function", "function": function | {"parameters": tool["input_schema"]}}
    return tool


def _tally(so_far: UsageMetadata | None, chunk: UsageMetadata) -> UsageMetadata:
    """Counts the tokens once, however the provider spreads them over the chunks.

    A report that counts the prompt again is a running total. One that does not is an increment.
    """
    if so_far is None:
        return chunk
    if not chunk["input_tokens"]:
        return add_usage(so_far, chunk)
    # Anthropic's closing report repeats the totals, but not how long the cached part is kept.
    details = so_far.get("input_token_details", {}) | chunk.get("input_token_details", {})
    return {**chunk, "input_token_details": details}


def _tokens_of(usage: UsageMetadata | None) -> Tokens | None:
    """None if unknown. No prompt is empty, so a server that reports zero has not counted."""
    if not usage or not 0 < usage["input_tokens"] <= _INT32_MAX or not 0 <= usage["output_tokens"] <= _INT32_MAX:
        return None
    prompt = usage["input_tokens"]
    details: dict[str, int] = {
        # OpenAI's dearer and cheaper service tiers put their name in front.
        name.removeprefix("priority_").removeprefix("flex_"): max(count, 0)
        for name, count in usage.get("input_token_details", {}).items()
        if isinstance(count, int)
    }
    hourly = details.get("ephemeral_1h_input_tokens", 0)
    read = min(details.get("cache_read", 0), prompt)
    written = min(details.get("cache_creation") or details.get("ephemeral_5m_input_tokens", 0) + hourly, prompt - read)
    return Tokens(prompt, usage["output_tokens"], read, written, min(hourly, written))

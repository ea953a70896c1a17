"""Has a script answer for every LangChain chat model, whatever its provider and wherever it was made."""

import functools
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import structlog
from langchain_core.language_models import BaseChatModel, LangSmithParams
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import ensure_config
from pydantic import Field

from runstead.worker.sanitize import json_digest

# Gets the `key` of a call and its `last_message`. Returns the reply, or None if the script has run out.
Script = Callable[..., dict[str, Any] | None]

# Every other way to call a chat model leads to one of these.
_ENTRANCES = ("generate", "agenerate", "stream", "astream", "stream_events", "astream_events")

_times_asked: Counter[str] = Counter()


def script_all_models(script: Script) -> None:
    def divert(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def diverted(model: BaseChatModel, /, *args: Any, **options: Any) -> Any:
            is_probe = type(model).__module__.startswith("runstead.worker.graphs.")
            return method(
                model if is_probe or isinstance(model, _Scripted) else _double(model, script), *args, **options
            )

        return diverted

    for name in _ENTRANCES:
        setattr(BaseChatModel, name, divert(getattr(BaseChatModel, name)))


def _double(model: BaseChatModel, script: Script) -> "_Scripted":
    """It has the model's name, so that a run is charged that model's prices."""
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return _Scripted(
        script=script,
        provider=type(model).__module__.partition(".")[0].removeprefix("langchain_"),
        model_name=next((name for name in names if isinstance(name, str)), "unknown"),
        callbacks=model.callbacks,
        tags=model.tags,
        metadata=model.metadata,
        cache=False,
    )


class _Scripted(BaseChatModel):
    script: Script = Field(exclude=True, repr=False)
    provider: str
    model_name: str

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _get_ls_params(self, stop: list[str] | None = None, **options: Any) -> LangSmithParams:
        return LangSmithParams(ls_provider=self.provider, ls_model_name=self.model_name, ls_model_type="chat")

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages, **options))

    def _stream(self, messages: list[BaseMessage], *args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
        reply = self.script(key=_key_of_call(messages), last_message=messages[-1].text if messages else "")
        if reply is None:
            raise LookupError("the test has scripted no reply for this call of the model")
        message = _message(reply, options)
        prompt, completion = count_tokens_approximately(messages), count_tokens_approximately([message])
        message.usage_metadata = UsageMetadata(
            input_tokens=prompt, output_tokens=completion, total_tokens=prompt + completion
        )
        yield ChatGenerationChunk(message=message)


def _key_of_call(messages: list[BaseMessage]) -> str:
    """The same when a node runs again after a kill or a pause, so that it gets the reply which it had."""
    run, task = structlog.contextvars.get_contextvars(), ensure_config().get("metadata", {})
    place = [run.get("run_id"), task.get("langgraph_step"), task.get("langgraph_node")]
    call = json_digest([place, [(message.type, message.text) for message in messages]])
    _times_asked[in_attempt := f"{call} {run.get('attempt')}"] += 1
    return f"{call} {_times_asked[in_attempt]}"


def _message(reply: dict[str, Any], options: dict[str, Any]) -> AIMessageChunk:
    """Structured output comes in the form that was asked for: as a call of the one tool on offer, or as JSON."""
    text, calls, extras = reply["text"], reply["calls"], {}
    if (structured := reply["structured"]) is not None:
        match options:
            case {"tools": [tool], "tool_choice": choice} if choice:
                calls = [{"name": tool.get("function", tool)["name"], "args": structured}]
            case _:
                text, extras = json.dumps(structured), {"parsed": structured}
    chunks = [
        tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=f"call_{reply['id']}_{index}", index=index)
        for index, call in enumerate(calls)
    ]
    metadata = {"finish_reason": "tool_calls" if calls else "stop"}
    return AIMessageChunk(content=text, tool_call_chunks=chunks, additional_kwargs=extras, response_metadata=metadata)

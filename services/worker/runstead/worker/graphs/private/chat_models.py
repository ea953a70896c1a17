"""Makes every chat model in the worker stream, if that loses nothing, and report all of its usage.

A callback handler can ask LangChain to stream, but only for all models at once, and it never sees the model. A
`ChatOpenAI` with its own `base_url` would then stop reporting usage. So this wraps the method that decides.
"""

import functools
from collections.abc import Iterator
from typing import Any

import structlog
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from runstead.worker.models.keys import note_keys
from runstead.worker.models.usage import OPENING_USAGE

log = structlog.get_logger()


@functools.cache
def install() -> None:
    decide = BaseChatModel._should_stream

    def should_stream(self: BaseChatModel, **call: Any) -> bool:
        note_keys(self)  # nothing else in the worker ever sees an own graph's model
        _fill_in_defaults(self)
        if _loses_nothing(self, call):
            call.setdefault("stream", True)
        return decide(self, **call)

    BaseChatModel._should_stream = should_stream  # type: ignore[method-assign]


async def probe() -> None:
    class Model(BaseChatModel):
        @property
        def _llm_type(self) -> str:
            return "probe"

        def _generate(self, *args: Any, **options: Any) -> ChatResult:
            return ChatResult(generations=[ChatGeneration(message=AIMessage("whole"))])

        def _stream(self, *args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
            yield ChatGenerationChunk(message=AIMessageChunk(content="streamed"))

    install()
    if Model(cache=False).invoke("Hello.").text != "streamed":
        raise RuntimeError("a model that can stream did not")


def _fill_in_defaults(model: BaseChatModel) -> None:
    """These classes ask for usage, and notice a cut stream, only at the provider's own address, or not at all."""
    families = _families(type(model))
    if "langchain_anthropic" in families:
        _keep_opening_usage()
    elif families.isdisjoint(("langchain_openai", "langchain_google_genai")):
        return
    for setting in ("stream_usage", "require_finish_signal"):
        if getattr(model, setting, False) is None:
            setattr(model, setting, True)


def _loses_nothing(model: BaseChatModel, call: dict[str, Any]) -> bool:
    # LangChain's fake models drop tool calls and usage when they stream.
    if type(model)._stream.__module__.endswith(".fake_chat_models"):
        return False
    settings = vars(model) | call
    return settings.get("stream_usage") is not False and (settings.get("n") or 1) == 1 and "response_format" not in call


@functools.cache
def _families(kind: type) -> frozenset[str]:
    return frozenset(base.__module__.partition(".")[0] for base in kind.__mro__)


@functools.cache
def _keep_opening_usage() -> None:
    """LangChain drops the usage of Anthropic's `message_start`, the only place where the prompt must be counted.

    The package takes a second to load, so this is done, and probed, when the first of its models is used.
    """
    from langchain_anthropic import chat_models

    try:
        convert, usage_of = (
            chat_models.ChatAnthropic._make_message_chunk_from_anthropic_event,
            chat_models._create_usage_metadata,
        )
    except AttributeError as error:
        log.warning("with this langchain-anthropic, a reply that is cut short has unknown usage", cause=str(error))
        return

    def convert_with_usage(self: Any, event: Any, **options: Any) -> Any:
        chunk, block = convert(self, event, **options)
        if chunk is not None and event.type == "message_start" and event.message.usage:
            chunk.response_metadata[OPENING_USAGE] = usage_of(event.message.usage)
        return chunk, block

    chat_models.ChatAnthropic._make_message_chunk_from_anthropic_event = convert_with_usage  # type: ignore[method-assign]

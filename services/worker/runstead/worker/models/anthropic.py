"""Anthropic's Messages API."""

from functools import cache
from typing import Any

from langchain_anthropic import ChatAnthropic
from langchain_anthropic.chat_models import _create_usage_metadata
from langchain_core.language_models import BaseChatModel

from runstead.worker.models.connections import TIMEOUT, shared_client
from runstead.worker.models.idle import IdleDeadline
from runstead.worker.models.streaming import OPENING_USAGE


class _Anthropic(IdleDeadline, ChatAnthropic):
    pass


def chat_model(**options: Any) -> BaseChatModel:
    options = {"timeout": TIMEOUT.read, **options}
    return _Anthropic(**options, http_async_client=shared_client(), stream_chunk_timeout=None)


@cache
def keep_opening_usage() -> None:
    """LangChain drops the usage of `message_start`, which is the only place where the prompt must be counted."""
    convert = ChatAnthropic._make_message_chunk_from_anthropic_event

    def convert_with_usage(self: ChatAnthropic, event: Any, **options: Any) -> Any:
        chunk, block = convert(self, event, **options)
        if chunk is not None and event.type == "message_start" and event.message.usage:
            chunk.response_metadata[OPENING_USAGE] = _create_usage_metadata(event.message.usage)
        return chunk, block

    ChatAnthropic._make_message_chunk_from_anthropic_event = convert_with_usage  # type: ignore[method-assign]

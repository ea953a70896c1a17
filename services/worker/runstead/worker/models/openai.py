"""OpenAI, and every server that speaks its chat completions."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_openai import ChatOpenAI

from runstead.worker.models.connections import TIMEOUT, shared_client
from runstead.worker.models.idle import IdleDeadline


class _OpenAI(IdleDeadline, ChatOpenAI):
    pass


def chat_model(**options: Any) -> BaseChatModel:
    return _OpenAI(**{"timeout": TIMEOUT, **options}, http_async_client=shared_client(), stream_chunk_timeout=None)

"""The providers whose models get the worker's own HTTP client and a deadline on silence. LangChain makes the rest.

Each one's package takes a second to import, so it is loaded only if the project uses it.
"""

import asyncio
import functools
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any, cast

from langchain_core.exceptions import ModelTimeoutError
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGenerationChunk

from runstead.worker.models.connections import TIMEOUT, shared_client

MakeModel = Callable[..., BaseChatModel]


class IdleDeadline(BaseChatModel):
    """Limits the silence between two chunks of a reply. Keep-alives would reset a socket's read time-out for ever."""

    idle_timeout_seconds: float

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        stream = cast(AsyncGenerator[ChatGenerationChunk, None], super()._astream(*args, **kwargs))
        async with aclosing(stream):
            while True:
                try:
                    async with asyncio.timeout(self.idle_timeout_seconds):
                        chunk = await anext(stream, None)
                except TimeoutError:
                    raise ModelTimeoutError(f"The model sent nothing for {self.idle_timeout_seconds:g} s.") from None
                if chunk is None:
                    return
                yield chunk


@functools.cache
def _openai() -> MakeModel:
    """Also every server that speaks OpenAI's chat completions."""
    from langchain_openai import ChatOpenAI

    class OpenAI(IdleDeadline, ChatOpenAI):
        pass

    return functools.partial(_make, OpenAI, timeout=TIMEOUT)


@functools.cache
def _anthropic() -> MakeModel:
    from langchain_anthropic import ChatAnthropic

    class Anthropic(IdleDeadline, ChatAnthropic):
        pass

    return functools.partial(_make, Anthropic, timeout=TIMEOUT.read)


def _make(kind: type[BaseChatModel], /, **options: Any) -> BaseChatModel:
    return kind(**options | {"http_async_client": shared_client(), "stream_chunk_timeout": None})


PROVIDERS: dict[str, Callable[[], MakeModel]] = {"openai": _openai, "anthropic": _anthropic}

"""A deadline on the silence between two chunks of a reply."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, cast

from langchain_core.exceptions import ModelTimeoutError
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGenerationChunk


class IdleDeadline(BaseChatModel):
    """Only chunks count as progress. A socket's read time-out would be reset for ever by keep-alives."""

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

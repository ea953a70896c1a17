"""Unary calls over a stream that stays open between them, which takes half of gRPC's time out of each."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

import grpc

from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import Metadata

# Short, since calls go to one replica meanwhile, and a replica that is stopping waits for the stream to end.
_OPEN_SECONDS = 2


class Line:
    """Stands in for a stub's method that streams both ways and answers each request in turn."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method
        self._idle: list[Any] = []
        self._fresh: set[Any] = set()

    async def __call__(self, request: object, *, metadata: Metadata, timeout: float) -> Any:
        stream = self._idle.pop() if self._idle else self._open(metadata, timeout)
        try:
            with contextlib.suppress(asyncio.InvalidStateError):  # it has ended, and reading says how
                await stream.write(request)
            if (reply := await stream.read()) is grpc.aio.EOF:
                raise Refusal(Code.UNAVAILABLE, "the service hung up without an answer")
        except BaseException:
            stream.cancel()
            raise
        if stream in self._fresh:
            self._idle.append(stream)
        else:
            stream.cancel()
        return reply

    def _open(self, metadata: Metadata, timeout_seconds: float) -> Any:
        stream = self._method(metadata=metadata, timeout=_OPEN_SECONDS + timeout_seconds)
        self._fresh.add(stream)
        asyncio.get_running_loop().call_later(_OPEN_SECONDS, self._retire, stream)
        return stream

    def _retire(self, stream: Any) -> None:
        self._fresh.remove(stream)
        if stream in self._idle:
            self._idle.remove(stream)
            stream.cancel()

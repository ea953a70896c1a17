"""Unary calls over a stream that stays open between them, which takes half of gRPC's time out of each.

On the wire a unary call is a stream with one message each way, so these methods serve both kinds of caller.
"""

import asyncio
import contextlib
from typing import Any

import grpc
from google.protobuf.message import Message

from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import Metadata

COMMIT = "/runstead.internal.v1.CommitService/Commit"
LEASE_RUNS = "/runstead.internal.v1.LeaseService/LeaseRuns"
TAKE_OFFERS = "/runstead.internal.v1.DispatchService/TakeOffers"
LINES = (COMMIT, LEASE_RUNS, TAKE_OFFERS)

# Short, since calls go to one replica meanwhile, and a replica that is stopping waits for the stream to end.
_OPEN_SECONDS = 2


class Line:
    """Stands in for a stub's method."""

    def __init__(self, channel: grpc.aio.Channel, path: str, reply_kind: type[Message]) -> None:
        self._method: Any = channel.stream_stream(path, lambda sent: sent.SerializeToString(), reply_kind.FromString)
        self._idle: list[Any] = []
        self._reusable: set[Any] = set()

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
        if stream in self._reusable:
            self._idle.append(stream)
        else:
            stream.cancel()
        return reply

    def _open(self, metadata: Metadata, timeout_seconds: float) -> Any:
        stream = self._method(metadata=metadata, timeout=_OPEN_SECONDS + timeout_seconds)
        self._reusable.add(stream)
        asyncio.get_running_loop().call_later(_OPEN_SECONDS, self._retire, stream)
        return stream

    def _retire(self, stream: Any) -> None:
        self._reusable.remove(stream)
        if stream in self._idle:
            self._idle.remove(stream)
            stream.cancel()

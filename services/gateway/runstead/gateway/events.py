"""A run's events as server-sent events."""

import asyncio
import contextlib
import random

import grpc
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Send

from runstead.gateway.admission import Admission
from runstead.gateway.endpoints import Endpoint, Stream
from runstead.gateway.route import Route
from runstead.internal.following import follow
from runstead.internal.json_view import to_ascii_line, to_json
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import Metadata
from runstead.v1.event_pb2 import Event

_OUTAGE_SECONDS = 300


class EventsEndpoint(Endpoint):
    def __init__(self, route: Route, channel: grpc.aio.Channel, admission: Admission, keepalive_seconds: float) -> None:
        super().__init__(route, channel, admission)
        self._keepalive_seconds = keepalive_seconds

    async def answer(self, request: Request, send: Send) -> None:
        stream = Stream(self.route.style, send)
        try:
            await self._relay(request, stream)
        except Refusal as refusal:
            # EventSource gives up for good at any status but 200, so it is told of an outage in another way.
            from_event_source = "ticket" in request.query_params or "last-event-id" in request.headers
            if not (stream.started or (refusal.transient and from_event_source)):
                raise
            await stream.close(f": {refusal.code}\n{_retry()}")
        else:
            if stream.started:
                await stream.close()
            else:
                await Response(status_code=204)(request.scope, request.receive, send)

    async def _relay(self, request: Request, stream: Stream) -> None:
        """Return when the run has ended and all its events are written."""
        message, metadata = await self.read(request)

        async def same_metadata() -> Metadata:
            return metadata

        replies = follow(self.rpc, message, same_metadata, retry_seconds=_OUTAGE_SECONDS, retry_at_first=False)
        async with self.admission.long_request(request.receive), contextlib.aclosing(replies):
            first = await anext(replies)
            if first.ended and not first.events:
                return
            await stream.write(_retry() + "".join(map(_frame, first.events)))
            del first  # a long history must not stay in memory for as long as the stream is open
            keeping_alive = asyncio.create_task(stream.repeat(": keep-alive\n\n", self._keepalive_seconds))
            try:
                async for reply in replies:
                    await stream.write("".join(map(_frame, reply.events)))
            finally:
                keeping_alive.cancel()
            return
        raise Refusal(Code.UNAVAILABLE, "the gateway is stopping")


def _frame(event: Event) -> str:
    return f"id: {event.sequence}\nevent: {event.type}\ndata: {to_ascii_line(to_json(event))}\n\n"


def _retry() -> str:
    """Spread out, so that the clients of a stopped gateway do not all come back at once."""
    return f"retry: {random.randint(500, 1500)}\n\n"

"""Answering a route: read the request, call its method, write the reply."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message_factory import GetMessageClass
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from runstead.gateway.admission import Admission
from runstead.gateway.binding import arguments_of, metadata_of, read_body
from runstead.gateway.route import Route
from runstead.internal.json_view import Kind, to_ascii_line, to_json
from runstead.internal.limits import aside_if_large
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import Metadata, call
from runstead.internal.rpc.status import refusal_from

Reply = TypeVar("Reply")

_MAX_WAIT_SECONDS = 300
_DROPPED_WITHIN_SECONDS = 1
JSON_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
# A file's type is its sender's word, so a browser must not run it as a page of this origin.
_FILE_HEADERS = {**JSON_HEADERS, "content-disposition": "attachment", "content-security-policy": "sandbox"}


class Answering(Protocol):
    async def answer(self, request: Request, send: Send, /) -> None: ...


class Resource:
    """The endpoints of one path."""

    def __init__(self, by_method: Mapping[str, Answering]) -> None:
        self._by_method = by_method

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] not in self._by_method:
            allowed = ", ".join(self._by_method)
            raise HTTPException(405, f"this path takes {allowed}, not {scope['method']}", {"allow": allowed})
        await self._by_method[scope["method"]].answer(Request(scope, receive), send)


class Endpoint:
    def __init__(self, route: Route, channel: grpc.aio.Channel, admission: Admission) -> None:
        method = route.descriptor
        self.route = route
        self.admission = admission
        self._request_type = GetMessageClass(method.input_type)
        self.rpc: Any = (channel.unary_stream if method.server_streaming else channel.unary_unary)(
            f"/{method.containing_service.full_name}/{method.name}",
            self._request_type.SerializeToString,
            GetMessageClass(method.output_type).FromString,
        )

    async def read(self, request: Request, make_room: Callable[[int], None] | None = None) -> tuple[Any, Metadata]:
        metadata = metadata_of(self.route, request)
        body = await read_body(request, self.admission.large_upload, self.route.max_body_bytes, make_room)
        arguments = await aside_if_large(len(body), arguments_of, self.route, request, body)
        return self._request_type(**arguments), metadata

    async def answer(self, request: Request, send: Send) -> None:
        raise NotImplementedError


class JsonEndpoint(Endpoint):
    async def answer(self, request: Request, send: Send) -> None:
        with self.admission.room_for_body() as make_room:
            await self._answer(request, send, *await self.read(request, make_room))

    async def _answer(self, request: Request, send: Send, message: Any, metadata: Metadata) -> None:
        route, reply = self.route, None
        if "wait_seconds" in route.fields and message.wait_seconds > 0:
            async with self.admission.long_request(request.receive):
                timeout_seconds = min(message.wait_seconds, _MAX_WAIT_SECONDS) + route.timeout_seconds
                reply = await self._call(message, metadata, timeout_seconds)
            message.wait_seconds = 0  # a wait that a drain cut short is answered with the present state
        if reply is None:
            with self.admission.request:
                reply = await self._call(message, metadata, route.timeout_seconds)
        status = 201 if route.may_create and reply.created else route.status
        body = to_json(getattr(reply, route.reply) if route.reply else reply)
        await Response(body, status, JSON_HEADERS, route.style)(request.scope, request.receive, send)

    async def _call(self, message: Any, metadata: Metadata, timeout_seconds: float) -> Any:
        send = call_again_if_dropped if self.route.repeatable else call
        return await send(self.rpc, message, metadata, timeout_seconds)


async def call_again_if_dropped(
    method: Callable[..., Awaitable[Reply]], message: object, metadata: Metadata, timeout_seconds: float
) -> Reply:
    """A replica that stops drops the calls that reach it at that instant. The next try goes to another."""
    began = time.monotonic()
    try:
        return await call(method, message, metadata, timeout_seconds)
    except Refusal as refusal:
        if refusal.code is not Code.UNAVAILABLE or time.monotonic() - began >= _DROPPED_WITHIN_SECONDS:
            raise
    return await call(method, message, metadata, timeout_seconds)


class CutShort(Exception):
    """A reply cannot be completed. Dropping the connection is the only way left to say so."""


class LinesEndpoint(Endpoint):
    """JSON Lines: one line for each item of each reply's repeated field."""

    async def answer(self, request: Request, send: Send) -> None:
        message, metadata = await self.read(request)
        stream = Stream(self.route.style, send)
        async with (
            self.admission.long_request(request.receive),
            contextlib.aclosing(self._pages(message, metadata)) as pages,
        ):
            async for page in pages:
                await stream.write(page)
            await stream.close()
            return
        if not stream.started:
            raise Refusal(Code.UNAVAILABLE, "the gateway is stopping")
        raise CutShort

    async def _pages(self, message: Any, metadata: Metadata) -> AsyncGenerator[str, None]:
        field = self.route.reply_field
        assert field is not None and field.is_list
        replies = self.rpc(message, metadata=metadata)
        try:
            async for reply in replies:
                items = getattr(reply, field.proto.name)
                lines = items if field.kind is Kind.JSON else map(to_json, items)
                yield "".join(to_ascii_line(line) + "\n" for line in lines)
        except grpc.aio.AioRpcError as error:
            raise refusal_from(error) from None
        finally:
            replies.cancel()


class FileEndpoint(Endpoint):
    """A file that arrives in pieces, each with its `media_type` and `size_bytes`."""

    async def answer(self, request: Request, send: Send) -> None:
        message, metadata = await self.read(request)
        pieces, started = self.rpc(message, metadata=metadata), False
        try:
            async with self.admission.long_request(request.receive):
                async for piece in pieces:
                    if not started:
                        started = True
                        headers = {"content-type": piece.media_type, "content-length": str(piece.size_bytes)}
                        await send(_start({**_FILE_HEADERS, **headers}))
                    await send({"type": "http.response.body", "body": piece.data, "more_body": True})
                await send({"type": "http.response.body"})
                return
        except grpc.aio.AioRpcError as error:
            raise refusal_from(error) from None
        finally:
            pieces.cancel()
        raise CutShort if started else Refusal(Code.UNAVAILABLE, "the gateway is stopping")


class Stream:
    """A reply that is sent in pieces. Its 200 goes out with the first, so until then it can still be a refusal."""

    def __init__(self, media_type: str, send: Send, headers: Mapping[str, str] = {}) -> None:
        self._headers = {**JSON_HEADERS, "content-type": media_type, "x-accel-buffering": "no", **headers}
        self._send = send
        self.started = False

    async def write(self, text: str, *, more: bool = True) -> None:
        if not self.started:
            self.started = True
            await self._send(_start(self._headers))
        await self._send({"type": "http.response.body", "body": text.encode(), "more_body": more})

    async def repeat(self, text: str, seconds: float) -> None:
        """Keep proxies from taking the reply for idle, until this is cancelled."""
        while True:
            await asyncio.sleep(seconds)
            await self.write(text)

    async def close(self, text: str = "") -> None:
        await self.write(text, more=False)


def _start(headers: dict[str, str]) -> dict[str, Any]:
    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    return {"type": "http.response.start", "status": 200, "headers": raw}

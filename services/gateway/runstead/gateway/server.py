"""uvicorn, as one part of a process that handles its own signals."""

import asyncio
import contextlib
import math
import socket
from collections.abc import AsyncIterator, Iterator
from http import HTTPStatus

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from runstead.gateway.problems import problem
from runstead.internal.refusals import Code, Refusal

_MAX_HEAD_BYTES = 64 * 1024
# Input is parsed in pieces. A head that follows another request within one piece may exceed the limit by that much.
_PIECE_BYTES = 16 * 1024
_LINGER_SECONDS = 5
_BACKLOG = 4096
# Longer than load balancers keep an idle connection, so that they are the ones to close it.
_IDLE_SECONDS = 75


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class _Protocol(HttpToolsProtocol):
    """Bounds a request's headers, which httptools does not, and answers broken HTTP with a problem too."""

    # What has been parsed since a head, a part of a body or a request last ended. So trailers are bounded too.
    _head_bytes = 0
    _refused = False

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def data_received(self, data: bytes) -> None:
        while data and not self._refused:
            size = min(_PIECE_BYTES, _MAX_HEAD_BYTES - self._head_bytes)
            piece, data = data[:size], data[size:]
            self._head_bytes += len(piece)
            super().data_received(piece)
            if self._head_bytes == _MAX_HEAD_BYTES and not self._refused:
                self._refuse(Refusal(Code.TOO_LARGE, f"the URL and headers are over {_MAX_HEAD_BYTES} bytes"), 431)

    def send_400_response(self, msg: str) -> None:
        self._refuse(Refusal(Code.INVALID_REQUEST, "the request is not valid HTTP"), 400)

    def _refuse(self, refusal: Refusal, status: int) -> None:
        response = problem(refusal, status, {"connection": "close"})
        head = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode(), *map(b": ".join, response.raw_headers)]
        self.transport.write(b"\r\n".join([*head, b"", response.body]))
        self._refused = True
        if self.cycle and not self.cycle.response_complete:  # that request must write nothing more
            self.transport.close()
        else:  # a client that is cut off while it sends sees a reset, not the refusal
            self.transport.write_eof()
            self.loop.call_later(_LINGER_SECONDS, self.transport.close)


@contextlib.asynccontextmanager
async def serve_http(app: ASGIApp, host: str, port: int, drain_seconds: float) -> AsyncIterator[asyncio.Task[None]]:
    """Serve in a task until the block is left, then let the requests in flight finish."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SystemExit(f"RUNSTEAD_PORT: cannot listen on {host}:{port}: {error.strerror}") from None
    config = uvicorn.Config(
        app,
        http=_Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # it would show tickets
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=math.ceil(drain_seconds),
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield serving
    finally:
        server.should_exit = True
        await serving

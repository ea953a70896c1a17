"""The one HTTP client that all of a worker's models share."""

import itertools
from functools import cache
from typing import Any

import httpx2

# Reading is bounded by the idle deadline; this one is for a model whose streaming is turned off. Connecting gets
# longer than usual, since a burst of runs keeps the event loop busy while the clock runs.
TIMEOUT = httpx2.Timeout(600, connect=30)

_POOLS = 16
_REQUESTS_PER_TURN = 64


class _SpreadClient(httpx2.AsyncClient):
    """A pool looks at all its connections for each request, which is slow with a thousand, so several take turns.

    Long turns let a quiet worker go on using the same connection.
    """

    def __init__(self) -> None:
        tls = httpx2.create_ssl_context()
        super().__init__(verify=tls, timeout=TIMEOUT)
        # The worker's concurrency already bounds the calls. A second queue here would look like a silent model.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=_REQUESTS_PER_TURN)
        self._pools = [httpx2.AsyncClient(verify=tls, limits=limits) for _ in range(_POOLS)]
        self._sent = itertools.count()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            return await self._pools[next(self._sent) // _REQUESTS_PER_TURN % _POOLS].send(request, **options)
        except AttributeError as error:
            if error.name != "getpeername":
                raise
            # uvloop drops the socket of a connection that is reset as it opens, and anyio still asks for its peer.
            raise httpx2.ConnectError("the connection was reset", request=request) from error


@cache
def shared_client() -> httpx2.AsyncClient:
    return _SpreadClient()

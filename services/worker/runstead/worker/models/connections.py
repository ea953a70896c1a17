"""The one HTTP client that all of a worker's models share."""

from functools import cache

import httpx2

# Reading is bounded by the idle deadline. This is for a model whose streaming is turned off.
TIMEOUT = httpx2.Timeout(600, connect=10)


@cache
def shared_client() -> httpx2.AsyncClient:
    # The worker's concurrency already bounds the calls. A second queue here would look like a silent model.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
    return httpx2.AsyncClient(limits=limits, timeout=TIMEOUT)

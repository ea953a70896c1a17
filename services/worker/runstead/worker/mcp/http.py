"""HTTP for an MCP session, on which a request that fails harms no other.

The SDK ends the whole session when one request gets an error status or loses its connection, and it does not notice a
reply that breaks off. So it is shown each of these as a JSON-RPC error, in answer to that request alone.
"""

import json
import re
from collections.abc import AsyncIterator
from typing import Any

import httpx

# Outside the range that JSON-RPC reserves.
HTTP_FAILED = -31_000

_EVENT_ID = re.compile(rb"^id:", re.MULTILINE)


def http_client(
    headers: dict[str, str] | None = None, timeout: httpx.Timeout | None = None, auth: httpx.Auth | None = None
) -> httpx.AsyncClient:
    # Recent versions of the SDK overrule `follow_redirects`, and stay within the server's origin.
    return _Client(headers=headers, timeout=timeout, auth=auth, follow_redirects=True)


class _Client(httpx.AsyncClient):
    async def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        message = json.loads(await request.aread()) if request.method == "POST" else {}
        # A session is of no use without its handshake.
        if not message or message.get("method") in ("initialize", "notifications/initialized"):
            return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
            if response.is_success and response.headers.get("content-type", "").startswith("text/event-stream"):
                headers = {"content-type": "text/event-stream"}
                return httpx.Response(200, headers=headers, stream=_Events(response, message), request=request)
            await response.aread()
            if not response.is_error:
                return response
            cause = f"it answered with HTTP status {response.status_code}"
        except httpx.RequestError as error:
            cause = type(error).__name__
        expects_answer = "method" in message and "id" in message
        return httpx.Response(200 if expects_answer else 202, json=_failure(message, cause), request=request)


class _Events(httpx.AsyncByteStream):
    """A streamed reply, and then a failure. The SDK reads no further than the answer, if one comes."""

    def __init__(self, response: httpx.Response, message: dict[str, Any]) -> None:
        self._response = response
        self._message = message

    async def __aiter__(self) -> AsyncIterator[bytes]:
        can_resume, cause = False, "its reply ended early"
        try:
            async for chunk in self._response.aiter_bytes():
                can_resume = can_resume or bool(_EVENT_ID.search(chunk))
                yield chunk
        except httpx.RequestError as error:
            cause = type(error).__name__
        if not can_resume:  # otherwise the SDK asks for the rest
            yield f"\n\ndata: {json.dumps(_failure(self._message, cause))}\n\n".encode()

    async def aclose(self) -> None:
        await self._response.aclose()


def _failure(message: dict[str, Any], cause: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": message.get("id"), "error": {"code": HTTP_FAILED, "message": cause}}

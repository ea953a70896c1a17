"""One session with an MCP server, shared by all of a worker's runs."""

import asyncio
import contextlib
import contextvars
from collections.abc import Coroutine
from typing import Any, TypeVar

import anyio
import httpx
from langchain_mcp_adapters.sessions import Connection, create_session
from mcp import ClientSession, McpError, types

from runstead.worker.mcp.http import HTTP_FAILED

Reply = TypeVar("Reply")


class SessionLost(Exception):
    """The message names the cause, and never the address, which may hold a key."""


class McpSession:
    """The SDK's session must be closed by the task that opened it, and cancels that task when its transport breaks.
    So it lives in a task of its own, and no run's.

    After a request has failed on its way, the session takes no new calls. Those in flight are left to finish.
    """

    def __init__(self, connection: Connection) -> None:
        self.calls_in_flight = 0
        self._retired = False
        self._closing = asyncio.Event()
        self._client: asyncio.Future[ClientSession] = asyncio.get_running_loop().create_future()
        self._cause = "the connection was closed"
        self._holder = asyncio.create_task(self._hold(connection), context=contextvars.Context())

    @property
    def lost(self) -> bool:
        return self._retired or self._holder.done() or self._closing.is_set()

    @property
    def ended(self) -> asyncio.Future[None]:
        return self._holder

    def close(self) -> None:
        self._closing.set()

    async def list_tools(self) -> list[types.Tool]:
        client = await self._opened()
        page = await self._unless_lost(client.list_tools())
        tools = page.tools
        while page.nextCursor:
            following = types.PaginatedRequestParams(cursor=page.nextCursor)
            page = await self._unless_lost(client.list_tools(params=following))
            tools += page.tools
        return tools

    async def ping(self) -> None:
        client = await self._opened()
        with contextlib.suppress(McpError):  # a refusal is a sign of life too
            await self._unless_lost(client.send_ping())
        if self.lost:
            raise SessionLost(self._cause)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        client = await self._opened()
        self.calls_in_flight += 1
        try:
            return await self._unless_lost(client.call_tool(name, arguments))
        finally:
            self.calls_in_flight -= 1
            self._close_if_retired()

    def _close_if_retired(self) -> None:
        if self._retired and not self.calls_in_flight:
            self.close()

    async def _hold(self, connection: Connection) -> None:
        try:
            async with create_session(connection) as client:
                await self._unless_lost(client.initialize())
                self._client.set_result(client)
                await self._closing.wait()
        except Exception as error:  # noqa: BLE001 - each transport fails in its own ways, and all mean the same here
            self._cause = _cause(error)
        finally:
            self._closing.set()

    async def _opened(self) -> ClientSession:
        if not self._client.done():
            either: list[asyncio.Future[Any]] = [self._client, self._holder]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self.lost:
            raise SessionLost(self._cause)
        return self._client.result()

    async def _unless_lost(self, request: Coroutine[Any, Any, Reply]) -> Reply:
        """Await a request, which by itself could wait for ever on a session that has ended."""
        reply, closing = asyncio.create_task(request), asyncio.create_task(self._closing.wait())
        try:
            await asyncio.wait([reply, closing], return_when=asyncio.FIRST_COMPLETED)
            if reply.done():
                return reply.result()
        except McpError as error:
            if error.error.code != HTTP_FAILED and error.error.message != "Connection closed":
                raise
            self._cause = error.error.message
        except (anyio.ClosedResourceError, anyio.BrokenResourceError):
            pass
        finally:
            reply.cancel()
            closing.cancel()
        self._retired = True
        self._close_if_retired()
        raise SessionLost(self._cause)


def _cause(error: BaseException) -> str:
    match error:
        case BaseExceptionGroup():
            return _cause(error.exceptions[0])
        case httpx.HTTPStatusError():
            return f"it answered with HTTP status {error.response.status_code}"
        case OSError(strerror=str(reason)):
            return reason
        case SessionLost() | McpError():
            return str(error)
    return type(error).__name__

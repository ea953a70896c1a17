"""An MCP server's tools. It is started or connected to when a run first needs it, and again after it has died."""

import asyncio
import contextlib
import os
import re
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import structlog
from langchain_core.tools import BaseTool
from langchain_mcp_adapters.sessions import Connection
from mcp import McpError, types

from runstead.internal.project import McpServer
from runstead.sdk import EffectRejected
from runstead.worker.mcp.http import http_client
from runstead.worker.mcp.session import McpSession, SessionLost
from runstead.worker.mcp.tools import as_tool
from runstead.worker.redaction import learn_secrets
from runstead.worker.runtime.outcomes import Failed, Released, Stop
from runstead.worker.sanitize import json_digest

log = structlog.get_logger()

Reply = TypeVar("Reply")

# Runs wait in the queue for this long after a server stops answering, which covers a restart. Then they fail.
OUTAGE_SECONDS = 15
_RETRY_SECONDS = 2
_FORGET_OUTAGE_SECONDS = 600
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class Listing:
    """What an MCP server offered at one time."""

    server: str
    transport: str
    tools: list[BaseTool]
    digest: str


class McpClient:
    def __init__(self, name: str, settings: McpServer, folder: Path) -> None:
        self._name = name
        self._settings = settings
        self._folder = folder
        self._session: McpSession | None = None
        self._listing: Listing | None = None
        self._first_failure = self._last_failure = -float("inf")
        learn_secrets(_VARIABLE.findall(" ".join([*settings.env.values(), *settings.headers.values()])))

    async def listing(self) -> Listing:
        """Asked for each attempt, since the manifest must name the tools as they are now."""
        try:
            offered = await self._ask(McpSession.list_tools, self._settings.timeout_seconds)
        except (SessionLost, McpError) as error:
            raise self._stop_for(error) from None
        self._last_failure = -float("inf")
        offered.sort(key=lambda tool: tool.name)
        content = json_digest([(tool.name, tool.description, tool.inputSchema) for tool in offered])
        if self._listing is None or self._listing.digest != content:
            if missing := set(self._settings.read_only) - {tool.name for tool in offered}:
                log.warning("read_only names tools that the server lacks", mcp_server=self._name, tools=sorted(missing))
            tools = [as_tool(tool, self._settings, self._call) for tool in offered]
            self._listing = Listing(self._name, self._settings.transport, tools, content)
        return self._listing

    async def aclose(self) -> None:
        if self._session:
            self._session.close()
            await self._session.ended

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Only a call that was never sent surely did nothing, and the ping finds a server that was dead already.

        No error code says as much: servers pass on whatever their handlers raise, and some check a result's shape, and
        answer "invalid params", after the handler has run.
        """

        async def answering(session: McpSession) -> McpSession:
            await session.ping()
            return session

        try:
            session = await self._ask(answering, self._settings.timeout_seconds / 2)
        except SessionLost as error:
            raise EffectRejected(self._unavailable(error)) from None
        return await session.call_tool(tool, arguments)

    async def _ask(self, request: Callable[[McpSession], Awaitable[Reply]], seconds: float) -> Reply:
        """Send a request that is safe to repeat. If the old session turns out to be dead, a new one gets it."""
        try:
            async with asyncio.timeout(seconds):
                if self._session and not self._session.lost:
                    with contextlib.suppress(SessionLost):
                        return await request(self._session)
                if not self._session or self._session.lost:
                    self._session = McpSession(self._connection())
                return await request(self._session)
        except TimeoutError:
            # A server that is busy with another run's effect must be left to finish it.
            if self._session and not self._session.calls_in_flight:
                self._session.close()
            raise SessionLost(f"it did not answer in {seconds:g} seconds") from None

    def _stop_for(self, error: Exception) -> Stop:
        now = time.monotonic()
        if now - self._last_failure > _FORGET_OUTAGE_SECONDS:
            self._first_failure = now
        self._last_failure = now
        log.warning("MCP server unavailable", mcp_server=self._name, cause=str(error))
        if now - self._first_failure < OUTAGE_SECONDS:
            return Stop(Released("mcp_unavailable", _RETRY_SECONDS))
        return Stop(Failed("mcp_unavailable", self._unavailable(error)))

    def _unavailable(self, error: Exception) -> str:
        return f"the MCP server {self._name!r} is unavailable: {error}"

    def _connection(self) -> Connection:
        settings = self._settings
        if settings.url:
            return {
                "transport": "streamable_http",
                "url": settings.url,
                "headers": self._filled(settings.headers),
                "httpx_client_factory": http_client,
            }
        # Of the worker's environment the SDK passes on only HOME, PATH and the like. `python` should be the worker's
        # own, even if its virtual environment was never activated.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        return {
            "transport": "stdio",
            "command": settings.command or "",
            "args": list(settings.args),
            "cwd": self._folder,
            "env": {"PATH": path, **self._filled(settings.env)},
        }

    def _filled(self, values: Mapping[str, str]) -> dict[str, str]:
        try:
            return {key: _VARIABLE.sub(lambda at: os.environ[at[1]], text) for key, text in values.items()}
        except KeyError as unset:
            message = f"the MCP server {self._name!r} needs the variable {unset}, which is not set on the worker"
            raise Stop(Failed("mcp_unavailable", message)) from None

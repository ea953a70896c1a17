"""Connections, opened when they are needed. A lone run waits for ten checkouts, so one takes no task and no switch."""

import asyncio
import contextlib
from typing import TypeAlias

import asyncpg
from pydantic import SecretStr

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

_PATIENCE_SECONDS = 5


async def connect(url: SecretStr, command_timeout_seconds: float | None = None) -> Connection:
    """asyncpg reads the URL, since it knows libpq's TLS parameters."""
    return await asyncpg.connect(
        url.get_secret_value(),
        timeout=_PATIENCE_SECONDS,
        command_timeout=command_timeout_seconds,
        statement_cache_size=512,
    )


class Pool:
    def __init__(self, url: SecretStr, size: int) -> None:
        self._url = url
        self._room = asyncio.Semaphore(size)
        self._idle: list[Connection] = []

    async def take(self) -> Connection:
        """The one that was used last, whose plans are made and whose memory is warm."""
        async with asyncio.timeout(_PATIENCE_SECONDS) if self._room.locked() else contextlib.nullcontext():
            await self._room.acquire()
        while self._idle:
            if not (connection := self._idle.pop()).is_closed():
                return connection
        try:
            return await connect(self._url, command_timeout_seconds=30)
        except BaseException:
            self._room.release()
            raise

    def give_back(self, connection: Connection) -> None:
        """It must be closed, or outside any transaction."""
        self._idle.append(connection)
        self._room.release()

    async def close(self) -> None:
        await asyncio.gather(*(connection.close(timeout=1) for connection in self._idle), return_exceptions=True)

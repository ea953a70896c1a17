"""Transactions, each confined to the orgs that it names."""

import asyncio
import contextlib
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from types import EllipsisType
from typing import Any, Final, TypeAlias, TypeVar

import asyncpg
import structlog
from pydantic import Field, SecretStr

from runstead.internal.postgres.statements import BulkWrite, Query, combine
from runstead.internal.process.settings import Settings
from runstead.internal.refusals import Code, Refusal

log = structlog.get_logger()

Result = TypeVar("Result")
Row: TypeAlias = asyncpg.Record
Connection: TypeAlias = "asyncpg.pool.PoolConnectionProxy[Row]"
Orgs: TypeAlias = str | Iterable[str] | EllipsisType

# For the platform's own loops, never for a caller's request.
ALL_ORGS: Final = ...

_OUTAGES = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.InvalidTransactionStateError,
    asyncpg.LockNotAvailableError,
    asyncpg.InvalidCachedStatementError,  # once for each connection, after a migration has changed a table
)
_RACES = (asyncpg.UniqueViolationError, asyncpg.DeadlockDetectedError)
_TRIES = 6

CONNECT_SECONDS = 5  # to get a connection, whether by waiting for a free one or by opening one
_STATEMENT_SECONDS = 30
_CLEAN_UP_SECONDS = 1


class DatabaseSettings(Settings):
    database_url: SecretStr = Field(description="The service's own role, as a libpq URL; `sslmode` turns on TLS.")
    database_pool_size: int = Field(10, ge=2, description="The most connections that one replica opens.")


class Transaction:
    """Statements take effect in the order of the calls: a query first sends the writes that were deferred before it.

    Writes that are deferred with no query between them go out together, as one statement.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._deferred: defaultdict[BulkWrite, dict[object, dict[str, Any]]] = defaultdict(dict)

    async def fetch(self, query: Query, **values: Any) -> list[Row]:
        await self._flush()
        if not query.replan:
            return await self._connection.fetch(query.sql, *query.arguments(values))
        await self._connection.execute("SET LOCAL plan_cache_mode = force_custom_plan")
        rows = await self._connection.fetch(query.sql, *query.arguments(values))
        await self._connection.execute("SET LOCAL plan_cache_mode = DEFAULT")
        return rows

    async def first(self, query: Query, **values: Any) -> Row | None:
        return next(iter(await self.fetch(query, **values)), None)

    async def scalar(self, query: Query, **values: Any) -> Any:
        row = await self.first(query, **values)
        return None if row is None else row[0]

    def defer(self, write: BulkWrite, **row: Any) -> None:
        """Write a row before the next query, or else before the commit. A column that is left out is NULL."""
        rows = self._deferred[write]
        if write.key_of is None:
            rows[len(rows)] = row
        elif (earlier := rows.setdefault(write.key_of(row), row)) is not row and not write.keeps_first:
            earlier.update(row)

    async def commit(self) -> None:
        await self._flush()
        await self._connection.execute("COMMIT")

    async def _flush(self) -> None:
        if not self._deferred:
            return
        deferred, self._deferred = self._deferred, defaultdict(dict)
        # In a fixed order, so that the same writes always make the same statement.
        writes = tuple(sorted(deferred, key=lambda write: write.sql))
        arrays = {
            f"{name}_{place}": [row.get(name) for row in deferred[write].values()]
            for place, write in enumerate(writes)
            for name in write.names
        }
        query = combine(writes)
        await self._connection.execute(query.sql, *query.arguments(arrays))


class Database:
    """A pool that opens connections as they are needed. UUIDs and JSON travel as `str` in both directions."""

    def __init__(self, settings: DatabaseSettings) -> None:
        self._pool = asyncpg.create_pool(
            settings.database_url.get_secret_value(),  # asyncpg reads the URL, since it knows libpq's TLS parameters
            min_size=0,
            max_size=settings.database_pool_size,
            init=_use_text_for_uuids,
            reset=_skip_reset,
            command_timeout=_STATEMENT_SECONDS,
            statement_cache_size=512,
        )

    async def close(self) -> None:
        pool = await self._pool
        with contextlib.suppress(TimeoutError):  # the pool then cuts its connections
            await asyncio.wait_for(pool.close(), _CLEAN_UP_SECONDS)

    @contextlib.asynccontextmanager
    async def transaction(self, orgs: Orgs, *, durable: bool = True) -> AsyncIterator[Transaction]:
        """Commit when the block ends, unless it raises. An outage is refused as `UNAVAILABLE`.

        Row-level security hides the rows of all other orgs. A transaction that is not `durable` does not wait for the
        disk.
        """
        try:
            async with self._connection() as connection:
                await connection.execute(_begin(orgs, durable=durable))
                transaction = Transaction(connection)
                yield transaction
                await transaction.commit()
        except _OUTAGES as error:
            log.debug("the database is unavailable", cause=repr(error))
            detail = f"the database is unavailable ({type(error).__name__})"
            raise Refusal(Code.UNAVAILABLE, detail, retry_after_seconds=1) from error

    async def transact(self, orgs: Orgs, work: Callable[[Transaction], Awaitable[Result]]) -> Result:
        """Do `work` in a transaction, and again from the start if it lost a race for a unique key or a lock."""
        for _ in range(_TRIES - 1):
            with contextlib.suppress(*_RACES):
                async with self.transaction(orgs) as transaction:
                    return await work(transaction)
        async with self.transaction(orgs) as transaction:
            return await work(transaction)

    @contextlib.asynccontextmanager
    async def _connection(self) -> AsyncIterator[Connection]:
        pool = await self._pool
        try:
            connection = await pool.acquire(timeout=CONNECT_SECONDS)
        except Exception as error:  # whatever the cause, no request is to blame
            raise ConnectionError(f"cannot connect: {error}") from error
        try:
            yield connection
        except BaseException as error:
            if not await _roll_back(connection) and isinstance(error, Exception):
                raise ConnectionError("the connection was lost") from error
            raise
        finally:
            await pool.release(connection)


async def _use_text_for_uuids(connection: "asyncpg.Connection[Row]") -> None:
    await connection.set_type_codec("uuid", schema="pg_catalog", encoder=str, decoder=str)


async def _skip_reset(_: "asyncpg.Connection[Row]") -> None:
    """Transactions leave no session state behind, so a connection needs no query before its next use."""


async def _roll_back(connection: Connection) -> bool:
    """Leave the connection clean, or else close it and return False.

    If a statement's caller was cancelled, asyncpg first has the server cancel the statement.
    """
    is_clean = False
    try:
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_CLEAN_UP_SECONDS):
                await connection.execute("ROLLBACK")
            is_clean = True
    finally:
        if not is_clean:
            with contextlib.suppress(asyncpg.InterfaceError):  # the pool has dropped it already
                connection.terminate()
    return is_clean


def _begin(orgs: Orgs, *, durable: bool) -> str:
    """Several commands in one round trip can take no parameters, so the orgs' names are written in, as hex escapes."""
    visible = "true" if orgs is ALL_ORGS else json.dumps([orgs] if isinstance(orgs, str) else list(orgs))
    escaped = "\\x" + visible.encode().hex(" ").replace(" ", "\\x")
    return f"BEGIN;{'' if durable else 'SET LOCAL synchronous_commit = off;'}SET LOCAL runstead.orgs = E'{escaped}'"

"""Transactions, each confined to the orgs that it names."""

import contextlib
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from types import EllipsisType
from typing import Any, Final, TypeAlias, TypeVar

import asyncpg
import structlog
from pydantic import Field, SecretStr

from runstead.internal.postgres.pool import Connection, Pool
from runstead.internal.postgres.statements import BulkWrite, Query, combine
from runstead.internal.process.settings import Settings
from runstead.internal.refusals import Code, Refusal

log = structlog.get_logger()

Result = TypeVar("Result")
Row: TypeAlias = asyncpg.Record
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


class DatabaseSettings(Settings):
    database_url: SecretStr = Field(description="The service's own role, as a libpq URL; `sslmode` turns on TLS.")
    database_pool_size: int = Field(10, ge=2, description="The most connections that one replica opens.")


class Transaction:
    """Reads run at once. Writes can be put off, and then go out together as one statement."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._deferred: defaultdict[BulkWrite, dict[object, dict[str, Any]]] = defaultdict(dict)

    async def fetch(self, query: Query, **values: Any) -> list[Row]:
        return await self._connection.fetch(query.sql, *query.arguments(values))

    async def first(self, query: Query, **values: Any) -> Row | None:
        return await self._connection.fetchrow(query.sql, *query.arguments(values))

    async def scalar(self, query: Query, **values: Any) -> Any:
        return await self._connection.fetchval(query.sql, *query.arguments(values))

    def defer(self, write: BulkWrite, **row: Any) -> None:
        """Add a row to the next flush. A column that is left out is NULL."""
        rows = self._deferred[write]
        if not write.key:
            rows[len(rows)] = row
        elif (earlier := rows.setdefault(write.key_of(row), row)) is not row and write.merges:
            earlier.update(row)

    async def flush(self) -> None:
        if not self._deferred:
            return
        deferred, self._deferred = self._deferred, defaultdict(dict)
        writes = tuple(sorted(deferred, key=lambda write: write.sql))
        arrays = [[row.get(name) for row in deferred[write].values()] for write in writes for name in write.columns]
        await self._connection.execute(combine(writes), *arrays)


class Database:
    def __init__(self, settings: DatabaseSettings) -> None:
        self._pool = Pool(settings.database_url, settings.database_pool_size)

    async def close(self) -> None:
        await self._pool.close()

    @contextlib.asynccontextmanager
    async def transaction(
        self, orgs: Orgs, *, durable: bool = True, replan: bool = False
    ) -> AsyncIterator[Transaction]:
        """Commit when the block ends, unless it raises. An outage is refused as `UNAVAILABLE`.

        Row-level security hides the rows of all other orgs. A transaction that is not `durable` does not wait for the
        disk. `replan` is for statements whose best plan depends on their parameters.
        """
        try:
            async with self._connection() as connection:
                await connection.execute(_begin(orgs, durable=durable, replan=replan))
                transaction = Transaction(connection)
                yield transaction
                await transaction.flush()
                await connection.execute("COMMIT")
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
        try:
            connection = await self._pool.take()
        except Exception as error:  # whatever the cause, no request is to blame
            raise ConnectionError(f"cannot connect: {error}") from error
        try:
            yield connection
        except BaseException as error:
            if connection.is_closed() and isinstance(error, Exception):
                raise ConnectionError("the connection was lost") from error
            await _roll_back(connection, error)
            raise
        finally:
            self._pool.give_back(connection)


async def _roll_back(connection: Connection, cause: BaseException) -> None:
    """Leave the connection clean or closed: a time-out or a cancellation may have cut a statement short."""
    try:
        if isinstance(cause, Refusal | asyncpg.PostgresError):
            await connection.execute("ROLLBACK")
            return
    except BaseException:
        connection.terminate()
        raise
    connection.terminate()


def _begin(orgs: Orgs, *, durable: bool, replan: bool) -> str:
    """One round trip, which takes no parameters; in hex, an org's name cannot be read as SQL."""
    visible = "true" if orgs is ALL_ORGS else json.dumps([orgs] if isinstance(orgs, str) else list(orgs))
    escaped = "\\x" + visible.encode().hex(" ").replace(" ", "\\x")
    return (
        "BEGIN;"
        f"{'SET LOCAL plan_cache_mode = force_custom_plan;' if replan else ''}"
        f"{'' if durable else 'SET LOCAL synchronous_commit = off;'}"
        f"SET LOCAL runstead.orgs = E'{escaped}'"
    )

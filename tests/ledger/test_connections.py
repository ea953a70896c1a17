"""A service's connections to PostgreSQL."""

import asyncio

import pytest

from runstead.internal.postgres import Database, DatabaseSettings, Query, pool
from runstead.internal.refusals import Refusal

BACKEND = Query("SELECT pg_backend_pid()")


@pytest.fixture
async def database(stack):
    database = Database(DatabaseSettings(database_url=stack.wiring["RUN_API_DATABASE_URL"], database_pool_size=2))
    yield database
    await database.close()


async def backend(database):
    async with database.transaction("org") as transaction:
        return await transaction.scalar(BACKEND)


async def test_a_full_pool_is_an_outage_until_a_connection_comes_back(database, monkeypatch):
    async with database.transaction("org") as first, database.transaction("org") as second:
        opened = {await first.scalar(BACKEND), await second.scalar(BACKEND)}
        monkeypatch.setattr(pool, "_PATIENCE_SECONDS", 0.05)
        with pytest.raises(Refusal) as refusal:
            await backend(database)
        assert refusal.value.transient
    assert await backend(database) in opened


async def test_a_connection_that_was_cut_short_is_not_used_again(database):
    for _ in range(3):  # more often than the pool has room
        used = await backend(database)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.05), database.transaction("org") as transaction:
                await transaction.fetch(Query("SELECT pg_sleep(1)"))
        assert await backend(database) != used

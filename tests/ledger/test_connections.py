"""A service's connections to PostgreSQL, and its transactions."""

import asyncio

import pytest

from runstead.internal.postgres import Database, DatabaseSettings, Query, bulk_insert
from runstead.internal.refusals import Refusal
from runstead.run_api.usage.tables import quotas
from tests.harness import until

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
        monkeypatch.setattr("runstead.internal.postgres.database.CONNECT_SECONDS", 0.05)
        with pytest.raises(Refusal) as refusal:
            await backend(database)
        assert refusal.value.transient
        monkeypatch.undo()
    assert await backend(database) in opened


async def test_a_statement_is_cancelled_with_its_caller(stack, database):
    for _ in range(3):  # more often than the pool has room
        used = await backend(database)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.2), database.transaction("org") as transaction:
                await transaction.fetch(Query("SELECT pg_sleep(20)"))
        until(lambda pid=used: not stack.sql("SELECT FROM pg_stat_activity WHERE pid = $1 AND state <> 'idle'", pid), 5)


@pytest.mark.parametrize("noticed_first", [False, True])
async def test_a_lost_connection_is_an_outage_and_is_replaced(stack, database, noticed_first):
    async def lose_connection():
        async with database.transaction("org") as transaction:
            ending = "SELECT pg_terminate_backend($1, 5000)", await transaction.scalar(BACKEND)
            await asyncio.to_thread(stack.sql, *ending) if noticed_first else stack.sql(*ending)

    for _ in range(3):
        with pytest.raises(Refusal) as refusal:
            await lose_connection()
        assert refusal.value.transient
    assert await backend(database)


async def test_a_query_sees_the_writes_that_were_deferred_before_it(database, org):
    async with database.transaction(org) as transaction:
        transaction.defer(bulk_insert(quotas), org_id=org, max_running=7)
        assert await transaction.scalar(Query("SELECT max_running FROM quotas")) == 7


async def test_a_query_that_is_planned_anew_leaves_later_ones_their_kept_plans(database):
    mode = "SELECT current_setting('plan_cache_mode')"
    async with database.transaction("org") as transaction:
        assert await transaction.scalar(Query(mode, replan=True)) == "force_custom_plan"
        assert await transaction.scalar(Query(mode)) == "force_generic_plan"

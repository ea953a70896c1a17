"""What lies under every commit: the stream that a worker keeps open, and run-api's pool."""

import asyncio

import pytest

from runstead.internal.postgres import Database, DatabaseSettings, Query, pool
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc import line
from runstead.internal.rpc.channel import call
from runstead.internal.rpc.line import COMMIT, Line
from runstead.internal.v1.commit_pb2 import CommitRequest, CommitResponse
from tests.harness import until

BACKEND = Query("SELECT pg_backend_pid()")


class CountingChannel:
    def __init__(self, channel):
        self.channel, self.streams = channel, []

    def stream_stream(self, *method):
        def start(**options):
            self.streams.append(self.channel.stream_stream(*method)(**options))
            return self.streams[-1]

        return start


@pytest.fixture
async def channel(stack):
    async with stack.aio_channel() as channel:
        yield CountingChannel(channel)


@pytest.fixture
def commit(stack, channel):
    """Sends commits of runs that do not exist, and returns how many receipts came back."""
    shared = Line(channel, COMMIT, CommitResponse)

    async def send(*attempts, holder="worker"):
        fences = [{"org_id": "nobody", "run_id": "0" * 32, "attempt": attempt} for attempt in attempts]
        request = CommitRequest(commits=[{"fence": fence} for fence in fences])
        return len((await call(shared, request, stack.credentials(holder))).receipts)

    return send


async def test_calls_in_a_row_share_a_stream_and_calls_at_once_get_their_own_replies(commit, channel, monkeypatch):
    monkeypatch.setattr(line, "_OPEN_SECONDS", 60)
    assert [await commit(1), await commit(1, 2), len(channel.streams)] == [1, 2, 1]
    assert await asyncio.gather(commit(1, 2, 3), commit(1), commit()) == [3, 1, 0]


async def test_a_stream_ends_by_itself_so_that_a_replica_can_stop(commit, channel):
    await commit(1)
    await asyncio.wait_for(channel.streams[0].code(), 5)
    assert (await commit(1), len(channel.streams)) == (1, 2)


async def test_a_refusal_reaches_its_caller_and_no_later_one(commit):
    for refused, code in (commit(1, holder="dispatcher"), Code.UNAUTHENTICATED), (commit(1, 1), Code.INVALID_REQUEST):
        with pytest.raises(Refusal) as refusal:
            await refused
        assert refusal.value.code is code
    assert await commit(1) == 1


async def test_a_stream_whose_replica_has_died_is_an_outage(stack, user, commit, channel, monkeypatch):
    monkeypatch.setattr(line, "_OPEN_SECONDS", 60)
    await commit(1)
    await asyncio.to_thread(stack.restart, "run-api")
    await asyncio.to_thread(until, lambda: user.get("/runs").is_success)  # later tests share this gateway
    with pytest.raises(Refusal) as refusal:
        await commit(1)
    assert refusal.value.transient
    await channel.channel.channel_ready()
    assert await commit(1) == 1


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

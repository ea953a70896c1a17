"""Hurries a test's runs along by moving their deadlines in the database, as its superuser.

So the services need no switch for tests. They see a lease, a timer or a back-off that is due, and do as they always do.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping
from datetime import timedelta

import asyncpg
import grpc
import nats
import psutil
from nats.aio.client import Client as Nats

from runstead.internal.bus import HINTS
from runstead.internal.rpc.options import CHANNEL_OPTIONS
from runstead.internal.v1.dispatch_pb2 import Hint, SweepRequest
from runstead.internal.v1.dispatch_pb2_grpc import DispatchServiceStub

_POLL_SECONDS = 0.01

_UNREST = """
    SELECT ARRAY(
               SELECT worker FROM leases JOIN attempts USING (org_id, run_id, attempt) WHERE org_id = $1
           ) AS workers,
           EXISTS (SELECT FROM run_queue WHERE org_id = $1) AS is_queued,
           EXISTS (SELECT FROM run_queue WHERE org_id = $1 AND due_at > now()) AS is_backing_off,
           (SELECT min(expires_at) <= now() FROM deadlines WHERE org_id = $1) AS is_overdue
"""
_DEADLINES = """
    CREATE TEMPORARY VIEW deadlines AS
    SELECT org_id, expires_at FROM decisions WHERE closed_at IS NULL
    UNION ALL SELECT org_id, expires_at FROM signals WHERE status = 'kept'
"""
_UNTIL_NEXT_DEADLINE = "SELECT min(expires_at) - now() FROM deadlines WHERE org_id = $1"
# A wait that was withdrawn may open again with the deadline that it had, so that moves too.
_MOVE_DEADLINES = """
    WITH kept AS (UPDATE signals SET expires_at = expires_at - $2::interval WHERE org_id = $1 AND status = 'kept')
    UPDATE decisions SET expires_at = expires_at - $2::interval WHERE org_id = $1 AND decision IS NULL
"""
_END_LEASES = """
    UPDATE leases SET expires_at = now() FROM attempts
    WHERE (leases.org_id, leases.run_id, leases.attempt) = (attempts.org_id, attempts.run_id, attempts.attempt)
      AND leases.org_id = $1 AND worker = ANY($2)
"""
_END_BACK_OFFS = """
    WITH due AS (UPDATE run_queue SET due_at = now() WHERE org_id = $1 AND due_at > now())
    UPDATE effects SET try_deadline = least(try_deadline, now()) WHERE org_id = $1 AND NOT EXISTS (
        SELECT FROM leases WHERE (org_id, run_id) = (effects.org_id, effects.run_id)
    )
"""


class Ledger:
    def __init__(self, database: asyncpg.Connection, bus: Nats, run_api: grpc.aio.Channel, token: str) -> None:
        self._database = database
        self._bus = bus
        self._dispatch = DispatchServiceStub(run_api)
        self._credential = (("authorization", f"Bearer {token}"),)

    @classmethod
    @contextlib.asynccontextmanager
    async def connect(cls, wiring: Mapping[str, str]) -> AsyncIterator["Ledger"]:
        async with contextlib.AsyncExitStack() as opened:
            settings = {"search_path": "run_api", "synchronous_commit": "off"}
            database = await asyncpg.connect(wiring["ADMIN_DATABASE_URL"], ssl=False, server_settings=settings)
            opened.push_async_callback(database.close)
            await database.execute(_DEADLINES)
            bus = await nats.connect(wiring["NATS_URL"])
            opened.push_async_callback(bus.close)
            run_api = grpc.aio.insecure_channel(wiring["RUN_API_ADDRESS"], CHANNEL_OPTIONS)
            yield cls(database, bus, await opened.enter_async_context(run_api), wiring["DISPATCHER_TOKEN"])

    async def rest(self, org_id: str, patience_seconds: float) -> None:
        """Return once each of the org's runs has ended, or waits for a person, a timer or a signal."""
        give_up_at = time.monotonic() + patience_seconds
        while True:
            [(workers, is_queued, is_backing_off, is_overdue)] = await self._database.fetch(_UNREST, org_id)
            if not (workers or is_queued or is_overdue):
                return
            if time.monotonic() > give_up_at:
                raise TimeoutError
            if dead := [name for name in workers if not psutil.pid_exists(int(name.rpartition("-")[2]))]:
                await self._database.execute(_END_LEASES, org_id, dead)
            if dead or is_overdue:
                await self._dispatch.Sweep(SweepRequest(), metadata=self._credential, timeout=patience_seconds)
            if dead or is_backing_off:
                await self._database.execute(_END_BACK_OFFS, org_id)
                await self._bus.publish(HINTS, Hint(work=True).SerializeToString())
            await asyncio.sleep(_POLL_SECONDS)

    async def skip(self, org_id: str, span: timedelta, patience_seconds: float) -> None:
        """Deadline by deadline, so that a wait which begins on the way can end on the way too."""
        while span:
            await self.rest(org_id, patience_seconds)
            until_next: timedelta | None = await self._database.fetchval(_UNTIL_NEXT_DEADLINE, org_id)
            step = span if until_next is None else max(min(span, until_next), timedelta())
            await self._database.execute(_MOVE_DEADLINES, org_id, step)
            span -= step
        await self.rest(org_id, patience_seconds)

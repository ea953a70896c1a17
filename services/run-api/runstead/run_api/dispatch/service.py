import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from runstead.internal.notifier import is_set_within
from runstead.internal.refusals import Refusal
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import dispatch_pb2 as api
from runstead.internal.v1 import lease_pb2
from runstead.internal.v1.dispatch_pb2_grpc import DispatchServiceServicer
from runstead.internal.v1.lease_pb2_grpc import PresenceServiceServicer
from runstead.run_api.dispatch.deadlines import sweep_deadlines
from runstead.run_api.dispatch.takeover import Takeover
from runstead.run_api.ledger import Ledger
from runstead.run_api.queue.offers import make_offers, repeat_offers

# Under load the queue changes all the time, and searching it after every change would cost more than it gains.
_SECONDS_BETWEEN_SEARCHES = 0.025


class DispatchService(DispatchServiceServicer):
    """`sweep_schedules` does one batch, and returns whether there may be more."""

    def __init__(self, ledger: Ledger, takeover: Takeover, sweep_schedules: Callable[[], Awaitable[bool]]) -> None:
        self._sweep_schedules = sweep_schedules
        self._takeover = takeover
        self._ledger = ledger
        self._queue_changed = ledger.hints.work.subscribe()
        self._next_search_at = 0.0

    async def TakeOffers(
        self, requests: AsyncIterator[api.TakeOffersRequest], _: Context
    ) -> AsyncIterator[api.TakeOffersResponse]:
        async for request in requests:
            await is_set_within(self._queue_changed, min(request.wait_seconds, 5))
            await asyncio.sleep(self._next_search_at - time.monotonic())
            self._next_search_at = time.monotonic() + _SECONDS_BETWEEN_SEARCHES
            self._queue_changed = self._ledger.hints.work.subscribe()
            offers = await make_offers(self._ledger.database, request.min_window, request.max_window)
            yield api.TakeOffersResponse(offers=offers)

    async def Sweep(self, request: api.SweepRequest, _: Context) -> api.SweepResponse:
        more_leases, deadlines = await self._takeover.sweep(), await sweep_deadlines(self._ledger)
        return api.SweepResponse(
            more=more_leases | deadlines.more | await self._sweep_schedules(),
            next_due_in_seconds=deadlines.next_due_in_seconds,
            unanswered=await repeat_offers(self._ledger.database),
        )


class PresenceService(PresenceServiceServicer):
    def __init__(self, takeover: Takeover, stopping: asyncio.Event) -> None:
        self._takeover = takeover
        self._stopping = stopping
        self._checks: set[asyncio.Task[None]] = set()

    async def Attend(self, request: lease_pb2.AttendRequest, _: Context) -> AsyncIterator[lease_pb2.AttendResponse]:
        try:
            yield lease_pb2.AttendResponse()
            await self._stopping.wait()
        finally:
            if not self._stopping.is_set():
                self._checks.add(check := asyncio.create_task(self._check_on(request.worker_id)))
                check.add_done_callback(self._checks.discard)

    async def ReportCrash(self, request: lease_pb2.ReportCrashRequest, _: Context) -> lease_pb2.ReportCrashResponse:
        await self._takeover.report_crash(request.fence)
        return lease_pb2.ReportCrashResponse()

    async def _check_on(self, worker_id: str) -> None:
        with contextlib.suppress(Refusal):  # then its leases run out in their own time
            await self._takeover.after_disconnect(worker_id)

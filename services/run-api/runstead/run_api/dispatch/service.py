import asyncio
import time
from collections.abc import AsyncIterator

from runstead.internal.notifier import is_set_within
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import dispatch_pb2 as api
from runstead.internal.v1.dispatch_pb2_grpc import DispatchServiceServicer
from runstead.run_api.dispatch.sweeps import sweep_approvals, sweep_leases
from runstead.run_api.ledger import Ledger
from runstead.run_api.queue.offers import make_offers, repeat_offers

# Under load the queue changes all the time, and searching it after every change would cost more than it gains.
_SECONDS_BETWEEN_SEARCHES = 0.025


class DispatchService(DispatchServiceServicer):
    def __init__(self, ledger: Ledger) -> None:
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
        more = await sweep_leases(self._ledger) | await sweep_approvals(self._ledger)
        return api.SweepResponse(more=more, unanswered=await repeat_offers(self._ledger.database))

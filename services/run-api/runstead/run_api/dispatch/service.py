import asyncio

from runstead.internal.bell import is_set_within
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import dispatch_pb2 as api
from runstead.internal.v1.dispatch_pb2_grpc import DispatchServiceServicer
from runstead.run_api.dispatch.approval_sweep import sweep_approvals
from runstead.run_api.dispatch.lease_sweep import sweep_leases
from runstead.run_api.ledger import Ledger
from runstead.run_api.queue.offers import make_offers, repeat_offers

_PAUSE_STEP_SECONDS = 0.01
_MAX_PAUSE_SECONDS = 0.1


class DispatchService(DispatchServiceServicer):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._news = ledger.hints.work.listen()
        # Grows while the workers are behind. Offers are then in no hurry, and each creation would cause another look.
        self._pause_seconds = 0.0

    async def TakeOffers(self, request: api.TakeOffersRequest, _: Context) -> api.TakeOffersResponse:
        had_news = await is_set_within(self._news, min(request.wait_seconds, 5))
        if self._pause_seconds > _PAUSE_STEP_SECONDS:  # one look in vain says nothing yet
            await asyncio.sleep(min(self._pause_seconds, _MAX_PAUSE_SECONDS))
        self._news = self._ledger.hints.work.listen()
        offers, backlog_seconds = await make_offers(self._ledger.database, request.min_window, request.max_window)
        if had_news and not offers:
            self._pause_seconds += _PAUSE_STEP_SECONDS
        else:
            self._pause_seconds = backlog_seconds / 2  # look again well before the backlog on NATS runs out
        return api.TakeOffersResponse(offers=offers)

    async def Sweep(self, request: api.SweepRequest, _: Context) -> api.SweepResponse:
        more = await sweep_leases(self._ledger) | await sweep_approvals(self._ledger)
        return api.SweepResponse(more=more, unanswered=await repeat_offers(self._ledger.database))

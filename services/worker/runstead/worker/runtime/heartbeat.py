"""Shows run-api that this worker is alive, renews its leases, and stops the attempts whose leases it cannot renew."""

import contextlib
import time
import uuid
from dataclasses import dataclass

import grpc
import structlog

from runstead.internal.refusals import Refusal
from runstead.internal.rpc.channel import call
from runstead.internal.v1.lease_pb2 import AttendRequest, Lease, RenewLeasesRequest
from runstead.worker.runtime.outcomes import Cancelled, LeaseLost, StopSignal
from runstead.worker.runtime.run_api import RunApi

log = structlog.get_logger()

_RENEWALS_PER_LEASE = 5
# The call is made anew this often, so that it does not keep an old connection open for ever.
_ATTEND_SECONDS = 60


@dataclass(eq=False)
class HeldLease:
    """One lease as this worker sees it, on the monotonic clock."""

    lease: Lease
    # When the request for the last grant or renewal was sent, so that the lease ends here before it does in run-api.
    renewed_at: float
    stop: StopSignal

    def is_live(self) -> bool:
        return time.monotonic() < self.renewed_at + self.lease.lease_seconds

    def is_due(self) -> bool:
        return time.monotonic() > self.renewed_at + self.lease.lease_seconds / _RENEWALS_PER_LEASE


class Heartbeat:
    def __init__(self, run_api: RunApi) -> None:
        self._run_api = run_api
        self.worker_id = str(uuid.uuid4())
        self.leases: set[HeldLease] = set()
        self._disconnected_at = 0.0

    def holds_other_orgs_than(self, org_id: str) -> bool:
        """From any thread."""
        return any(held.lease.fence.org_id != org_id for held in self.leases.copy())

    async def attend(self) -> None:
        """Keep a call open until it breaks, which is how run-api learns of a kill at once. Then call this again."""
        request = AttendRequest(worker_id=self.worker_id)
        with contextlib.suppress(grpc.aio.AioRpcError):
            async for _ in self._run_api.presence.Attend(
                request, metadata=self._run_api.metadata, timeout=_ATTEND_SECONDS
            ):
                # run-api may have seen the last call break only now, and wait for a renewal that is later still.
                self._disconnected_at = time.monotonic()
        self._disconnected_at = time.monotonic()

    async def beat(self) -> None:
        """Call this many times a second. When any lease is due, all are renewed in one call."""
        if any(held.is_due() or held.renewed_at < self._disconnected_at for held in self.leases):
            await self._renew(list(self.leases))
        for held in [held for held in self.leases if not held.is_live()]:
            self.leases.discard(held)
            held.stop.request(LeaseLost())

    async def _renew(self, leases: list[HeldLease]) -> None:
        sent_at = time.monotonic()
        request = RenewLeasesRequest(fences=[held.lease.fence for held in leases])
        # Short enough to leave time for another replica, if this one hangs.
        timeout_seconds = min(held.lease.lease_seconds for held in leases) / 3
        try:
            reply = await call(self._run_api.leases.RenewLeases, request, self._run_api.metadata, timeout_seconds)
        except Refusal as refusal:
            log.debug("leases were not renewed", cause=refusal.detail)
            return
        renewals = {(renewal.run_id, renewal.attempt): renewal for renewal in reply.renewals}
        for held in leases:
            # One that is left out may only have been busy. It is asked for again until it runs out.
            if renewal := renewals.get((held.lease.fence.run_id, held.lease.fence.attempt)):
                held.renewed_at = sent_at
                if renewal.cancel_requested:
                    held.stop.request(Cancelled())

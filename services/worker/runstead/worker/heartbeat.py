"""Renews leases from a thread with a channel of its own, so that users' code can block the event loop unharmed."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import grpc
import structlog

from runstead.internal.rpc.channel import ChannelSettings, Metadata, open_blocking_channel
from runstead.internal.v1.lease_pb2 import Lease, RenewLeasesRequest
from runstead.internal.v1.lease_pb2_grpc import LeaseServiceStub
from runstead.worker.stops import Cancel, LeaseLost, Stop

log = structlog.get_logger()

_RENEWALS_PER_LEASE = 5
_TICK_SECONDS = 0.1


@dataclass(eq=False)
class Hold:
    """One lease as this worker sees it, on the monotonic clock."""

    lease: Lease
    # When the request for the last grant or renewal was sent, so that the lease ends here before it does in run-api.
    renewed_at: float
    on_stop: Callable[[Stop], None]
    # The run's time-out, for when the event loop is blocked and cannot enforce it.
    renew_until: float = math.inf

    def is_live(self) -> bool:
        return time.monotonic() < self.renewed_at + self.lease.lease_seconds

    def is_due(self, now: float) -> bool:
        return now > self.renewed_at + self.lease.lease_seconds / _RENEWALS_PER_LEASE


class Heartbeat:
    def __init__(self, address: str, settings: ChannelSettings, metadata: Metadata) -> None:
        self._channel = open_blocking_channel(address, settings)
        self._stub = LeaseServiceStub(self._channel)
        self._metadata = metadata
        self._loop = asyncio.get_running_loop()
        self._holds: set[Hold] = set()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._thread.start()

    def keep(self, hold: Hold) -> None:
        self._holds.add(hold)

    def drop(self, hold: Hold) -> None:
        self._holds.discard(hold)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._channel.close()

    def _beat(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            holds, now = self._holds.copy(), time.monotonic()
            due = [hold for hold in holds if hold.is_due(now)]
            if any(now < hold.renew_until for hold in due):
                self._renew([hold for hold in holds if now < hold.renew_until])
            for hold in due:
                if not hold.is_live():
                    self._lose(hold)

    def _renew(self, holds: list[Hold]) -> None:
        sent_at = time.monotonic()
        request = RenewLeasesRequest(fences=[hold.lease.fence for hold in holds])
        # Short enough to leave time for another replica, if this one hangs.
        timeout_seconds = min(hold.lease.lease_seconds for hold in holds) / 3
        try:
            reply = self._stub.RenewLeases(request, metadata=self._metadata, timeout=timeout_seconds)
        except grpc.RpcError as error:
            log.debug("leases were not renewed", cause=error.code().name)
            return
        renewals = {(renewal.run_id, renewal.attempt): renewal for renewal in reply.renewals}
        for hold in holds:
            # One that is left out may only have been busy. It is asked for again until it runs out.
            if renewal := renewals.get((hold.lease.fence.run_id, hold.lease.fence.attempt)):
                hold.renewed_at = sent_at
                if renewal.cancel_requested:
                    self._loop.call_soon_threadsafe(hold.on_stop, Cancel())

    def _lose(self, hold: Hold) -> None:
        self.drop(hold)
        self._loop.call_soon_threadsafe(hold.on_stop, LeaseLost())

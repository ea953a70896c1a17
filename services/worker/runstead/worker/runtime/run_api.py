"""The worker's connection to run-api."""

import asyncio
import itertools
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

import grpc
import structlog

from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import Metadata, call
from runstead.internal.v1.checkpoint_pb2_grpc import CheckpointServiceStub
from runstead.internal.v1.commit_pb2_grpc import CommitServiceStub
from runstead.internal.v1.effect_pb2_grpc import EffectServiceStub
from runstead.internal.v1.lease_pb2_grpc import LeaseServiceStub
from runstead.internal.v1.store_pb2_grpc import StoreServiceStub
from runstead.worker.runtime.loops import Loop
from runstead.worker.runtime.outcomes import LeaseLost, Stop

log = structlog.get_logger()

Reply = TypeVar("Reply")


class RunApi:
    """Create it on the kernel's loop."""

    def __init__(self, channel: grpc.aio.Channel, metadata: Metadata) -> None:
        self.loop = Loop()
        self.metadata = metadata
        self.leases = LeaseServiceStub(channel)
        self.commits = CommitServiceStub(channel)
        self.checkpoints = CheckpointServiceStub(channel)
        self.effects = EffectServiceStub(channel)
        self.store = StoreServiceStub(channel)

    async def call(self, method: Callable[..., Awaitable[Reply]], request: object) -> Reply:
        """Make a call that is safe to repeat, from any loop, waiting out any outage. Other refusals are raised."""
        return await self.loop.run(self._call(method, request))

    async def _call(self, method: Callable[..., Awaitable[Reply]], request: object) -> Reply:
        failures = itertools.count(1)
        while True:
            try:
                return await call(method, request, self.metadata)
            except Refusal as refusal:
                if refusal.code is Code.LEASE_LOST:
                    raise Stop(LeaseLost()) from None
                if not refusal.transient:
                    raise
                if (count := next(failures)).bit_count() == 1:  # ever less often in a long outage
                    log.warning("call failed", request=type(request).__name__, failures=count, cause=refusal.detail)
                await asyncio.sleep(min(0.05 * count, 0.5) * random.uniform(0.5, 1))

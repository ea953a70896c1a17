"""The worker's way to the other services."""

import asyncio
import itertools
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import grpc
import structlog

from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import Metadata, call
from runstead.worker.stops import LeaseLost

log = structlog.get_logger()

Reply = TypeVar("Reply")


@dataclass(frozen=True)
class Link:
    run_api: grpc.aio.Channel
    metadata: Metadata

    async def call(self, method: Callable[..., Awaitable[Reply]], request: object) -> Reply:
        """Make a call that is safe to repeat, waiting out any outage. Other refusals are raised."""
        failures = itertools.count(1)
        while True:
            try:
                return await call(method, request, self.metadata)
            except Refusal as refusal:
                if refusal.code is Code.LEASE_LOST:
                    raise LeaseLost from None
                if not refusal.transient:
                    raise
                if (count := next(failures)).bit_count() == 1:  # ever less often in a long outage
                    log.warning("call failed", request=type(request).__name__, failures=count, cause=refusal.detail)
                await asyncio.sleep(min(0.05 * count, 0.5) * random.uniform(0.5, 1))

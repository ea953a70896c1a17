"""Following a run across restarts of run-api, with no gap and no repeat."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

import grpc

from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import Metadata, Reply
from runstead.internal.rpc.status import refusal_from
from runstead.v1.run_service_pb2 import WatchRunRequest, WatchRunResponse

_FIRST_REPLY_SECONDS = 15


async def follow(
    watch: Callable[..., Any],
    request: WatchRunRequest,
    metadata: Callable[[], Awaitable[Metadata]],
    *,
    retry_seconds: float,
    retry_at_first: bool,
) -> AsyncGenerator[WatchRunResponse, None]:
    """Yield the replies of `watch` until the run has ended, moving `request.after` along.

    An outage is retried for `retry_seconds`, and then raised. One that comes before the first reply is raised at once,
    unless `retry_at_first`.
    """
    may_retry, failures, give_up_at = retry_at_first, 0, time.monotonic() + retry_seconds
    while True:
        # `wait_for_ready` parks the call until there is a connection, so that thousands of streams do not poll.
        call = watch(request, metadata=await metadata(), wait_for_ready=may_retry)
        answered = False
        try:
            # After a restart all streams reconnect at once. Wait long for the first reply: a retry would add load.
            reply = await _read(call, max(give_up_at - time.monotonic(), 1) if may_retry else _FIRST_REPLY_SECONDS)
            while True:
                may_retry, answered, failures = True, True, 0
                if reply.events:
                    request.after = reply.events[-1].sequence
                yield reply
                if reply.ended:
                    return
                reply = await _read(call, None)
        except Refusal as refusal:
            if answered:
                give_up_at = time.monotonic() + retry_seconds
            outage = refusal.transient and may_retry and time.monotonic() < give_up_at
            token_expired = refusal.code is Code.UNAUTHENTICATED and answered  # `metadata` may have a new one
            if not (outage or token_expired):
                raise
        finally:
            call.cancel()
        failures += 1
        await asyncio.sleep(random.uniform(0.5, 1) * min(0.2 * failures, 3))


async def through_outage(call: Callable[[], Awaitable[Reply]], retry_seconds: float = 300) -> Reply:
    """Make a call that is safe to repeat, again and again while the service is away."""
    give_up_at = None
    while True:
        try:
            return await call()
        except Refusal as refusal:
            give_up_at = give_up_at or time.monotonic() + retry_seconds
            if not refusal.transient or time.monotonic() > give_up_at:
                raise
        await asyncio.sleep(random.uniform(0.25, 0.5))


async def _read(call: Any, timeout_seconds: float | None) -> WatchRunResponse:
    try:
        async with asyncio.timeout(timeout_seconds):
            reply = await call.read()
    except grpc.aio.AioRpcError as error:
        raise refusal_from(error) from None
    except TimeoutError:
        reply = None
    if not isinstance(reply, WatchRunResponse):
        raise Refusal(Code.UNAVAILABLE, "the service did not answer", retry_after_seconds=1)
    return reply

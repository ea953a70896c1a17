"""Following a run across restarts of run-api, with no gap and no repeat."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

import grpc

from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import Metadata
from runstead.internal.rpc.status import refusal_from
from runstead.v1.run_service_pb2 import WatchRunRequest, WatchRunResponse

_FIRST_REPLY_SECONDS = 15


async def follow(
    watch: Callable[..., Any],
    request: WatchRunRequest,
    metadata: Callable[[], Awaitable[Metadata]],
    *,
    patience_seconds: float,
    patient_at_first: bool,
) -> AsyncGenerator[WatchRunResponse, None]:
    """Yield the replies of `watch` until the run has ended, moving `request.after` along.

    An outage is raised when it has lasted `patience_seconds`. Before any reply, it needs `patient_at_first` for that.
    """
    patient, failures, give_up_at = patient_at_first, 0, time.monotonic() + patience_seconds
    while True:
        # `wait_for_ready` parks the call until there is a connection, so that thousands of streams do not poll.
        call = watch(request, metadata=await metadata(), wait_for_ready=patient)
        answered = False
        try:
            # After a restart every stream comes back at once. One that gave up its place would only add to the queue.
            reply = await _read(call, max(give_up_at - time.monotonic(), 1) if patient else _FIRST_REPLY_SECONDS)
            while True:
                patient, answered, failures = True, True, 0
                if reply.events:
                    request.after = reply.events[-1].sequence
                yield reply
                if reply.ended:
                    return
                reply = await _read(call, None)
        except Refusal as refusal:
            if answered:
                give_up_at = time.monotonic() + patience_seconds
            outage = refusal.transient and patient and time.monotonic() < give_up_at
            token_expired = refusal.code is Code.UNAUTHENTICATED and answered  # `metadata` may have a new one
            if not (outage or token_expired):
                raise
        finally:
            call.cancel()
        failures += 1
        await asyncio.sleep(random.uniform(0.5, 1) * min(0.2 * failures, 3))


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

"""Background loops: each is started again when it fails or hangs, and can say how it is doing."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

import structlog
from prometheus_client import Counter, Gauge

from runstead.internal.refusals import Refusal

log = structlog.get_logger()

FAILING_AFTER_SECONDS = 10

_FAILURES = Counter("runstead_loop_failures", "Rounds of a background loop that failed or hung.", ["loop"])
_HEALTHY = Gauge("runstead_loop_healthy", "0 while a background loop is dead, hangs or keeps failing.", ["loop"])


class BackgroundLoop:
    """Calls `step` again and again. A round that takes longer than `hung_after_seconds` is cancelled."""

    def __init__(
        self, name: str, step: Callable[[], Awaitable[object]], pause_seconds: float, hung_after_seconds: float
    ) -> None:
        self.name = name
        self._step = step
        self._pause_seconds = pause_seconds
        self._hung_after_seconds = hung_after_seconds
        self._round_began = self._failing_since = math.inf
        self._stopping = False
        self._failures = _FAILURES.labels(name)
        self._task = asyncio.create_task(self._run(), name=name)
        self._task.add_done_callback(self._note_end)
        _HEALTHY.labels(name).set_function(lambda: float(not self.is_failing()))

    def is_dead(self) -> bool:
        """Whether only a new process can help: the loop has ended, or hangs and does not heed its cancellation."""
        hangs = time.monotonic() - self._round_began > 2 * self._hung_after_seconds
        return not self._stopping and (self._task.done() or hangs)

    def is_failing(self) -> bool:
        return self.is_dead() or time.monotonic() - self._failing_since > FAILING_AFTER_SECONDS

    async def stop(self) -> None:
        self._stopping = True
        while not self._task.done():  # some libraries swallow a cancellation that races with their own time-out
            self._task.cancel()
            await asyncio.wait([self._task], timeout=0.5)

    async def _run(self) -> None:
        failures = 0
        while not self._stopping:
            self._round_began = time.monotonic()
            limit = asyncio.timeout(self._hung_after_seconds if self._hung_after_seconds < math.inf else None)
            try:
                async with limit:
                    await self._step()
            except (Exception, asyncio.CancelledError) as error:  # noqa: BLE001 - a step may await what is cancelled
                if self._stopping:
                    return
                failures += 1
                self._note_failure("loop hung" if limit.expired() else "loop failed", error, failures)
            else:
                if failures:
                    log.info("loop recovered", loop=self.name, failures=failures)
                failures, self._failing_since = 0, math.inf
            self._round_began = math.inf
            await asyncio.sleep(min(0.1 * failures, 1) or self._pause_seconds)

    def _note_failure(self, event: str, error: BaseException, failures: int) -> None:
        self._failing_since = min(self._failing_since, self._round_began)
        self._failures.inc()
        if failures.bit_count() == 1:  # ever less often in a long outage
            is_outage = isinstance(error, Refusal | ConnectionError)
            log.warning(event, loop=self.name, failures=failures, cause=str(error), exc_info=not is_outage)

    def _note_end(self, task: asyncio.Task[None]) -> None:
        if not self._stopping:
            self._failures.inc()
            log.error("loop died", loop=self.name, exc_info=None if task.cancelled() else task.exception())

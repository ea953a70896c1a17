"""A service from start to stop."""

import asyncio
import contextlib
import gc
import math
import resource
import signal
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import structlog
import uvloop
from prometheus_client import Counter, Gauge

from runstead.internal.process.logs import configure_logs
from runstead.internal.process.probes import serve_probes
from runstead.internal.process.settings import ProcessSettings, load_settings
from runstead.internal.refusals import Refusal
from runstead.internal.tracing import start_tracing

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

log = structlog.get_logger()

ServiceSettings = TypeVar("ServiceSettings", bound=ProcessSettings)

_READY = Gauge("runstead_ready", "1 while `/readyz` passes.")
_LOOP_FAILURES = Counter("runstead_loop_failures", "Rounds of a background loop that failed.", ["loop"])


class Process:
    """What a service's `start` function attaches its parts to.

    At SIGTERM `stopping` is set. Then `resources` unwinds, so the last part to be started is the first to be stopped.
    """

    def __init__(self) -> None:
        self.stopping = asyncio.Event()
        self.resources = contextlib.AsyncExitStack()
        self.started = False
        self.tracer: Tracer | None = None
        self.stuck_after_seconds = 60.0
        self._checks: dict[str, bool] = {}
        self._ticked_at: dict[asyncio.AbstractEventLoop, float] = {}

    def is_stuck(self) -> bool:
        return time.monotonic() - min(self._ticked_at.values(), default=math.inf) > self.stuck_after_seconds

    def tick(self) -> None:
        """Note the time now and then. If that stops, the calling event loop is stuck."""
        loop = asyncio.get_running_loop()
        self._ticked_at[loop] = time.monotonic()
        loop.call_later(self.stuck_after_seconds / 10, self.tick)

    def not_ready(self) -> list[str]:
        """The reasons to send this process no traffic."""
        if self.stopping.is_set():
            return ["stopping"]
        if self.is_stuck():
            return ["stuck"]
        return [name for name, passed in self._checks.items() if not passed] if self.started else ["starting"]

    def ready_when(self, name: str, check: Callable[[], Awaitable[bool]]) -> None:
        self._checks[name] = False

        async def run_check() -> None:
            passed = False
            try:
                passed = await check()
            finally:
                self._checks[name] = passed
            await asyncio.sleep(2 if passed else 0.2)

        self.repeat(f"check {name}", run_check)

    def repeat(self, name: str, step: Callable[[], Awaitable[object]], *, pause_seconds: float = 0) -> None:
        """Call `step` again and again until the process stops. A failure is logged, and tried again after a while."""
        counter = _LOOP_FAILURES.labels(name)

        async def loop() -> None:
            failures = 0
            while True:
                try:
                    await step()
                except Exception as error:
                    failures += 1
                    counter.inc()
                    if failures.bit_count() == 1:  # ever less often in a long outage
                        expected = isinstance(error, Refusal)
                        log.warning(
                            "loop failed", loop=name, failures=failures, cause=str(error), exc_info=not expected
                        )
                    await asyncio.sleep(min(0.1 * failures, 1))
                else:
                    failures = 0
                    await asyncio.sleep(pause_seconds)

        self.resources.push_async_callback(_cancel, asyncio.create_task(loop(), name=name))


async def _cancel(task: asyncio.Task[None]) -> None:
    while not task.done():  # some libraries swallow a cancellation that races with their own time-out
        task.cancel()
        await asyncio.wait([task], timeout=0.5)


def run_service(
    name: str, kind: type[ServiceSettings], start: Callable[[ServiceSettings, Process], Awaitable[None]]
) -> None:
    """Read the settings, call `start`, and keep what it started running until SIGTERM or SIGINT."""
    settings = load_settings(kind)
    configure_logs(name, settings)
    # Each stream and each model call is a socket, and the usual soft limit is 1,024.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS refuses "unlimited"
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    async def run() -> None:
        process = Process()
        _READY.set_function(lambda: float(not process.not_ready()))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, process.stopping.set)
        async with process.resources:
            probes = serve_probes(settings.host, settings.metrics_port, process.not_ready, process.is_stuck)
            try:
                process.resources.enter_context(probes)
            except OSError as error:
                raise SystemExit(f"RUNSTEAD_METRICS_PORT: cannot listen on {settings.metrics_port}: {error}") from None
            process.tracer = start_tracing(name, process.resources)
            await start(settings, process)
            # What the imports made lives for ever; walking it again at each collection stalls the loop.
            gc.freeze()
            # Collect seldom, but then soon in full: runs outlive a young collection, and may leave cycles behind.
            gc.set_threshold(150_000, 1, 1)
            process.started = True
            process.tick()
            log.info("started")
            await process.stopping.wait()
            await asyncio.sleep(settings.stop_delay_seconds)
            log.info("draining")
        log.info("stopped")

    uvloop.run(run())

"""The clock of time limits. It stands still while a debugger has the run's code, which only `runstead dev` allows."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

_RECHECK_SECONDS = 0.1


class Clock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._stopped_at = 0.0
        self._seconds_lost = 0.0

    def now(self) -> float:
        return time.monotonic() - self.seconds_stopped()

    def seconds_stopped(self) -> float:
        """In all, since the process started."""
        with self._lock:
            return self._seconds_lost + (time.monotonic() - self._stopped_at if self._holders else 0)

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Any number of threads may stop it at once."""
        with self._lock:
            if not self._holders:
                self._stopped_at = time.monotonic()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._seconds_lost += time.monotonic() - self._stopped_at

    async def wait(self, tasks: Collection[asyncio.Future[Any]], seconds: float) -> None:
        """Until all the tasks are done, or the time is up."""
        deadline = self.now() + seconds
        while (await asyncio.wait(tasks, timeout=seconds))[1] and (left := deadline - self.now()) > 0:
            seconds = max(left, _RECHECK_SECONDS)

    @contextlib.contextmanager
    def alarm(self, seconds: float, ring: Callable[[], None]) -> Iterator[None]:
        """Call `ring` on the running loop, if the block lasts that long."""
        loop, deadline = asyncio.get_running_loop(), self.now() + seconds

        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            if (left := deadline - self.now()) > 0:
                timer = loop.call_later(max(left, _RECHECK_SECONDS), check)
            else:
                ring()

        timer = loop.call_later(seconds, check)
        try:
            yield
        finally:
            timer.cancel()


CLOCK = Clock()

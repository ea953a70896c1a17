"""Waiting for a wake-up that may be lost."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

Row = TypeVar("Row")


class Bell:
    """Wakes all who listen. Listen first and look afterwards, so that no ring falls between the two."""

    def __init__(self) -> None:
        self._next_ring = asyncio.Event()

    def ring(self) -> None:
        self._next_ring.set()
        self._next_ring = asyncio.Event()

    def listen(self) -> asyncio.Event:
        return self._next_ring

    async def long_poll(self, look: Callable[[], Awaitable[Sequence[Row]]], seconds: float) -> Sequence[Row]:
        """Look now and after each ring, until something is found or the time is up."""
        deadline = asyncio.get_running_loop().time() + seconds
        while True:
            ring = self.listen()
            if found := await look():
                return found
            if not await is_set_within(ring, deadline - asyncio.get_running_loop().time()):
                return found


async def is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()

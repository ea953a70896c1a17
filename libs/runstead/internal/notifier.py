"""Waking the tasks that wait for something to change. A notification may be lost, so every wait has a time limit."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

Row = TypeVar("Row")


class Notifier:
    """Wakes every subscriber. Subscribe before checking your condition, so that no change falls between the two."""

    def __init__(self) -> None:
        self._next = asyncio.Event()

    def notify(self) -> None:
        self._next.set()
        self._next = asyncio.Event()

    def subscribe(self) -> asyncio.Event:
        """An event that the next notification sets."""
        return self._next

    async def long_poll(self, fetch: Callable[[], Awaitable[Sequence[Row]]], seconds: float) -> Sequence[Row]:
        """Fetch now and after each notification, until something is found or the time is up."""
        deadline = asyncio.get_running_loop().time() + seconds
        while True:
            notified = self.subscribe()
            if found := await fetch():
                return found
            if not await is_set_within(notified, deadline - asyncio.get_running_loop().time()):
                return found


async def is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()

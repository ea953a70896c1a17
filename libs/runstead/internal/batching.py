"""Batches without timers: a batch is whatever queued up while the last one was in flight, or the loop was busy."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from typing import Generic, TypeVar

from runstead.internal.refusals import Code, Refusal

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_BATCH_BYTES = 4 * 1024 * 1024
_MAX_WAITING_BYTES = 128 * 1024 * 1024
# A turn of the event loop that takes longer than this had other work to do.
_IDLE_TURN_SECONDS = 0.0002


async def lull(patience_seconds: float, unless: Callable[[], bool] = lambda: False) -> None:
    """Return when the event loop has nothing else to do, or the patience has run out."""
    deadline = time.monotonic() + patience_seconds
    while (turn_began := time.monotonic()) < deadline and not unless():
        await asyncio.sleep(0)
        if time.monotonic() - turn_began < _IDLE_TURN_SECONDS:
            return


class Batcher(Generic[Item, Result]):
    """Hands single items to `process` in batches, one batch at a time.

    `process` returns a result for each item, in order; an exception in a result's place goes to that item's caller
    alone. A batch holds at least one item, and then no more than `max_items` and 4 MiB allow. While the loop has
    other work, a batch gathers for up to `patience_seconds`: CPU is then what is short, and a batch has a fixed cost.
    """

    def __init__(
        self,
        process: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]],
        *,
        max_items: int = 256,
        max_waiting: int | None = None,
        patience_seconds: float = 0,
    ) -> None:
        self._process = process
        self._max_items = max_items
        self._max_waiting = max_waiting
        self._patience_seconds = patience_seconds
        self._waiting: deque[tuple[Item, int, asyncio.Future[Result]]] = deque()
        self._waiting_bytes = 0
        self._flusher: asyncio.Task[None] | None = None

    async def submit(self, item: Item, size_bytes: int = 0) -> Result:
        """Wait for the item's result. The item is processed even if its caller is cancelled."""
        if self._max_waiting and (len(self._waiting) >= self._max_waiting or self._waiting_bytes > _MAX_WAITING_BYTES):
            raise Refusal(Code.OVERLOADED, "too many requests are waiting; try again", retry_after_seconds=1)
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, size_bytes, result))
        self._waiting_bytes += size_bytes
        if self._flusher is None or self._flusher.done():
            # A batch belongs to no one caller, so it inherits nobody's log or trace context.
            self._flusher = asyncio.create_task(self._flush(), context=Context())
        return await result

    async def _flush(self) -> None:
        while self._waiting:
            await lull(self._patience_seconds, unless=lambda: len(self._waiting) >= self._max_items)
            items, futures = self._take()
            try:
                results = await self._process(items)
            except Exception as error:  # noqa: BLE001 - raised again in each caller
                results = [error] * len(items)
            for future, result in zip(futures, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    def _take(self) -> tuple[list[Item], list[asyncio.Future[Result]]]:
        items: list[Item] = []
        futures = []
        room = _MAX_BATCH_BYTES
        while self._waiting and len(items) < self._max_items and (not items or self._waiting[0][1] <= room):
            item, size_bytes, future = self._waiting.popleft()
            items.append(item)
            futures.append(future)
            room -= size_bytes
            self._waiting_bytes -= size_bytes
        return items, futures

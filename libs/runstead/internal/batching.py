"""Gathers single requests into batches, since a round trip or a transaction costs much the same for one as for many."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from typing import Generic, TypeVar

from runstead.internal.notifier import is_set_within
from runstead.internal.refusals import Code, Refusal

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_BATCH_BYTES = 4 * 1024 * 1024
_MAX_WAITING_BYTES = 128 * 1024 * 1024
_LINGER_AFTER_ITEMS = 4


class Batcher(Generic[Item, Result]):
    """Hands single items to `process` in batches, one batch at a time.

    `process` returns a result for each item, in order; an exception in a result's place goes to that item's caller
    alone. These thresholds decide the rest:

    - A batch is whatever is waiting: at least one item, and then no more than `max_items` and 4 MiB allow.
    - It goes as soon as the one before it is done. If that one had four items or more, it first gathers for
      `linger_seconds`, or until it is full.
    - When `max_waiting` items or 128 MiB are waiting, a new item is refused as `OVERLOADED`. Pass `None` only where the
      callers are themselves limited in number.
    """

    def __init__(
        self,
        process: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]],
        *,
        max_items: int = 256,
        max_waiting: int | None = 10_000,
        linger_seconds: float = 0,
    ) -> None:
        self._process = process
        self._max_items = max_items
        self._max_waiting = max_waiting
        self._linger_seconds = linger_seconds
        self._waiting: deque[tuple[Item, int, asyncio.Future[Result]]] = deque()
        self._waiting_bytes = 0
        self._linger_until = 0.0
        self._filled = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None

    async def submit(self, item: Item, size_bytes: int = 0) -> Result:
        """Wait for the item's result. The item is processed even if its caller is cancelled."""
        if self._max_waiting and (len(self._waiting) >= self._max_waiting or self._waiting_bytes > _MAX_WAITING_BYTES):
            raise Refusal(Code.OVERLOADED, "too many requests are waiting; try again", retry_after_seconds=1)
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, size_bytes, result))
        self._waiting_bytes += size_bytes
        if self._has_full_batch():
            self._filled.set()
        if self._sender is None or self._sender.done():
            # A batch belongs to no one caller, so it inherits nobody's log or trace context.
            self._sender = asyncio.create_task(self._send_all(), context=Context())
        return await result

    def _has_full_batch(self) -> bool:
        return len(self._waiting) >= self._max_items or self._waiting_bytes >= _MAX_BATCH_BYTES

    async def _send_all(self) -> None:
        while self._waiting:
            await self._linger()
            items, futures = self._take()
            try:
                results = list(zip(futures, await self._process(items), strict=True))
            except Exception as error:  # noqa: BLE001 - raised again in each caller
                results = [(future, error) for future in futures]
            if len(items) >= _LINGER_AFTER_ITEMS:
                self._linger_until = time.monotonic() + self._linger_seconds
            for future, result in results:
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    async def _linger(self) -> None:
        if (seconds := self._linger_until - time.monotonic()) > 0 and not self._has_full_batch():
            self._filled.clear()
            await is_set_within(self._filled, seconds)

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

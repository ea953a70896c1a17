"""How many requests the gateway works on at once, and how streams and waits are ended."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator

from prometheus_client import Gauge
from starlette.types import Receive

from runstead.internal.refusals import Code, Refusal

_MAX_LARGE_UPLOADS = 200
_MAX_UPLOADED_MIB = 128

_IN_FLIGHT = Gauge("runstead_http_in_flight", "Requests being answered, and streams and waits that are open.", ["kind"])


class Slots:
    """A context manager that refuses, rather than queues, whoever comes when all its slots are taken."""

    def __init__(self, kind: str, limit: int) -> None:
        self._kind = kind
        self._limit = limit
        self._taken = 0
        _IN_FLIGHT.labels(kind).set_function(lambda: self._taken)

    def __enter__(self) -> None:
        if self._taken >= self._limit:
            raise Refusal(Code.OVERLOADED, f"the gateway is at its limit of {self._limit} {self._kind}")
        self._taken += 1

    def __exit__(self, *_: object) -> None:
        self._taken -= 1


class Admission:
    """Streams, waits and uploads have slots of their own, so that they cannot crowd out a cancel or an approval."""

    def __init__(self, max_requests: int, max_streams: int) -> None:
        self.request = Slots("requests", max_requests)
        self.large_upload = Slots("large uploads", _MAX_LARGE_UPLOADS)
        self.draining = False
        self._uploaded_mib = Slots("MiB of uploads", _MAX_UPLOADED_MIB)
        self._streams = Slots("streams", max_streams)
        self._deadlines: set[asyncio.Timeout] = set()

    @contextlib.contextmanager
    def room_for_body(self) -> Iterator[Callable[[int], None]]:
        """Tell the function a body's size as it grows. It takes a slot for each MiB after the first, for the block."""
        taken = 0

        def make_room(size_bytes: int) -> None:
            nonlocal taken
            while size_bytes > (taken + 1) << 20:
                slots.enter_context(self._uploaded_mib)
                taken += 1

        with contextlib.ExitStack() as slots:
            yield make_room

    @contextlib.asynccontextmanager
    async def long_request(self, receive: Receive) -> AsyncIterator[None]:
        """Run a block that may last. It is left quietly when the caller hangs up or the gateway drains."""
        with self._streams, contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0 if self.draining else None) as deadline:
                self._deadlines.add(deadline)
                watcher = asyncio.create_task(_end_at_hang_up(deadline, receive))
                try:
                    yield
                finally:
                    self._deadlines.discard(deadline)
                    watcher.cancel()

    def drain(self) -> None:
        self.draining = True
        for deadline in self._deadlines:
            _end(deadline)


async def _end_at_hang_up(deadline: asyncio.Timeout, receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    _end(deadline)


def _end(deadline: asyncio.Timeout) -> None:
    if not deadline.expired():
        deadline.reschedule(0)

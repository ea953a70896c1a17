"""A NATS cluster whose members were killed can keep a stream that looks well and delivers nothing, for good."""

import math
import time

_RECENT_SECONDS = 10
_LOOKS = 10


class StallWatch:
    """Tells when a stream is being published to, its readers wait, and yet nothing reaches them."""

    def __init__(self) -> None:
        self._published_at = -math.inf
        self._delivered = 0
        self._bad_looks = 0

    def note_publishing(self) -> None:
        self._published_at = time.monotonic()

    def is_stalled(self, *, delivered: int, readers_waiting: int) -> bool:
        """Take one look at the consumer's counts. After a yes, the watch starts again."""
        if delivered != self._delivered or self._bad_looks == _LOOKS:
            self._delivered, self._bad_looks = delivered, 0
        elif readers_waiting and time.monotonic() - self._published_at < _RECENT_SECONDS:
            self._bad_looks += 1
        return self._bad_looks == _LOOKS

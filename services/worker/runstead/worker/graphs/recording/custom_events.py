"""What a graph sends to its stream itself, up to a bound for each attempt."""

import threading
from collections.abc import Mapping
from typing import Any

from runstead.internal.limits import MAX_NAME_CHARS, scrub
from runstead.internal.v1.commit_pb2 import Fact
from runstead.v1.event_pb2 import CustomEvent
from runstead.worker.graphs.recording.steps import place_of
from runstead.worker.sanitize import result_json

_MAX_VALUE_BYTES = 256 * 1024
_MAX_ATTEMPT_BYTES = 16 * 1024 * 1024
# A small event counts for this much, which bounds their number too.
_LEAST_EVENT_BYTES = 512


class CustomEvents:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._room_bytes = _MAX_ATTEMPT_BYTES
        self._lock = threading.Lock()

    def fact(self, name: str, value: Any, metadata: Mapping[str, Any]) -> Fact | None:
        """The first event past the bound is replaced by one that says so. Later ones give None."""
        if self._room_bytes < 0:
            return None
        event = CustomEvent(
            name=scrub(name)[:MAX_NAME_CHARS], value_json=result_json(value, _MAX_VALUE_BYTES), **place_of(metadata)
        )
        with self._lock:
            if self._room_bytes < 0:
                return None
            self._room_bytes -= max(event.ByteSize(), _LEAST_EVENT_BYTES)
            if self._room_bytes < 0:
                event.name = "runstead.limit_reached"
                event.value_json = result_json("the attempt's further custom events are dropped")
        return Fact(custom_event=event)

"""An attempt's timers and waits for signals: the outcomes that are on record, and the waits that it has to pause for.

Nothing is sent until the attempt pauses. A signal that comes before that is kept, so no wait can miss one.
"""

import json
import time
from datetime import UTC, datetime
from typing import Any

from runstead.internal.v1.commit_pb2 import OpenWait
from runstead.internal.v1.lease_pb2 import Lease
from runstead.sdk._wait import SignalTimeout, Wait
from runstead.v1.run_pb2 import WAIT_KIND_SIGNAL, WAIT_KIND_TIMER, WAIT_OUTCOME_TIMED_OUT


class Waits:
    """Any thread may use it. A wait's key is the same in every attempt."""

    def __init__(self, lease: Lease) -> None:
        self._is_replay = bool(lease.replay_of)
        self._ended = {ended.key: ended for ended in lease.ended_waits}
        self._open: dict[str, tuple[Wait, int, float]] = {}

    @property
    def open_keys(self) -> list[str]:
        return list(self._open)

    def is_over(self, key: str, wait: Wait) -> bool:
        has_passed = wait.due <= datetime.now(UTC) if isinstance(wait.due, datetime) else wait.due == 0
        return key in self._ended or (wait.signal is None and (has_passed or self._is_replay))

    def outcome(self, key: str, wait: Wait) -> Any:
        """Of a wait that is over."""
        if wait.signal is None:
            return None
        if self._ended[key].outcome == WAIT_OUTCOME_TIMED_OUT:
            raise SignalTimeout(f"no signal {wait.signal!r} came in time")
        return json.loads(self._ended[key].value_json or "null")

    def open(self, key: str, wait: Wait, step: int) -> None:
        self._open.setdefault(key, (wait, step, time.monotonic()))

    def to_pause_for(self) -> list[OpenWait]:
        """A span counts from the call, although the other nodes of its step may have run on since."""
        waits = []
        for key, (wait, step, called_at) in self._open.copy().items():
            kind = WAIT_KIND_TIMER if wait.signal is None else WAIT_KIND_SIGNAL
            waits.append(one := OpenWait(key=key, kind=kind, name=wait.signal or "", step=step))
            if isinstance(wait.due, datetime):
                one.due_at.FromDatetime(wait.due)
            elif wait.due is not None:
                one.due_in_seconds = wait.due - (time.monotonic() - called_at)
        return waits

"""Times a step or a call."""

import time

from runstead.v1.trace_pb2 import ModelCall, Step, ToolCall


class Stopwatch:
    __slots__ = ("_record", "_started")

    def __init__(self, record: Step | ModelCall | ToolCall) -> None:
        self._record = record
        self._started = time.monotonic()
        record.started_at.seconds, record.started_at.nanos = divmod(time.time_ns(), 10**9)

    def stop(self) -> None:
        self._record.latency_ms = round((time.monotonic() - self._started) * 1000)

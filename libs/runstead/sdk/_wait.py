"""Waiting for time and for signals. The run lets go of its worker meanwhile."""

import math
import numbers
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Protocol

from runstead.sdk._call import CALL

_MAX_NAME_CHARS = 255
_MAX_SECONDS = 100 * 366 * 86_400


class SignalTimeout(Exception):
    """`wait_for_signal` got no signal in time."""


@dataclass(frozen=True)
class Wait:
    """`signal` is None for a timer. `due` is a time, a number of seconds from now, or None for never."""

    signal: str | None
    due: datetime | float | None


class Waiter(Protocol):
    def wait(self, wait: Wait) -> Any:
        """Return the signal's value, raise `SignalTimeout`, or pause the caller's node until either is possible."""


WAITER: ContextVar[Waiter] = ContextVar("runstead_waiter")


def sleep(duration: timedelta | float | datetime, /) -> None:
    """Wait for a time span, for a number of seconds, or until a time that has a zone. Do not await it.

    Like `interrupt()`, it pauses the node, which later runs again from its start. This call then returns at once.
    """
    if isinstance(duration, datetime) and duration.utcoffset() is None:
        raise ValueError(f"sleep: {duration} has no time zone")
    _wait("sleep", Wait(None, duration if isinstance(duration, datetime) else _seconds("sleep", duration)))


def wait_for_signal(name: str, timeout_seconds: float | timedelta | None = None) -> Any:
    """Return the value of the next signal of this name that the org is sent, or has been sent already. Do not await it.

    Like `interrupt()`, it pauses the node, which later runs again from its start. This call then returns the value, or
    raises `SignalTimeout`, provided that `name` is the same.
    """
    if not (isinstance(name, str) and 0 < len(name) <= _MAX_NAME_CHARS):
        raise ValueError(f"wait_for_signal: a name is a string of 1 to {_MAX_NAME_CHARS} characters")
    if any(char == "\0" or "\ud800" <= char <= "\udfff" for char in name):
        raise ValueError("wait_for_signal: the name contains NUL or a lone surrogate")
    due = None if timeout_seconds is None else _seconds("wait_for_signal", timeout_seconds)
    return _wait("wait_for_signal", Wait(name, due))


def _seconds(function: str, span: object) -> float:
    """A negative span is over already. It is no mistake: `deadline - now` becomes one when the node runs again."""
    if isinstance(span, bool) or not isinstance(span, timedelta | numbers.Real | Decimal):
        raise TypeError(f"{function}: expected a number of seconds or a timedelta, not {span!r}")
    seconds = span.total_seconds() if isinstance(span, timedelta) else float(span)
    if math.isnan(seconds) or seconds > _MAX_SECONDS:
        raise ValueError(f"{function}: {span!r} is not a time span of at most 100 years")
    return max(seconds, 0)


def _wait(function: str, wait: Wait) -> Any:
    if CALL.get(None) is not None:
        raise RuntimeError(
            f"{function}() does not work inside an @effect, which must not run twice; wait in its caller"
        )
    if (waiter := WAITER.get(None)) is None:
        raise RuntimeError(f"{function}() works only in a node, task or tool of a Runstead run")
    return waiter.wait(wait)

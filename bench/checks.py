"""A figure counts only if the work behind it was done, and done in time."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable


class Invalid(Exception):
    """The measurement cannot be used."""


def say(progress: str) -> None:
    """Standard output is kept for the tables."""
    print(time.strftime("%H:%M:%S"), progress, file=sys.stderr)


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise Invalid(otherwise)


async def until(what: str, holds: Callable[[], Awaitable[bool]], every: float = 0.05, within: float = 300) -> None:
    deadline = time.monotonic() + within
    while not await holds():
        require(time.monotonic() < deadline, f"waited {within:g} s for {what}")
        await asyncio.sleep(every)

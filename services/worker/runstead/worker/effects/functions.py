"""Runs an effect's own functions, sync or async, under a time-out. The waiting is done on the kernel's loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from runstead.sdk._call import CALL, Call
from runstead.worker.runtime.clock import CLOCK
from runstead.worker.runtime.loops import Loop

# A graph loop that takes no turn for this long is blocked.
_BLOCKED_SECONDS = 0.25
# What a coroutine gets after that, to read an answer that arrived meanwhile.
_GRACE_SECONDS = 1


@dataclass(frozen=True)
class Returned:
    value: Any


@dataclass(frozen=True)
class Raised:
    error: BaseException


class NotStarted(Exception):
    """Takes the place of a function's own error when the function was never called."""


class FunctionCall:
    """Starts a coroutine function on the graph loop, and a plain one in a thread of its own.

    No pool is used, since its threads could all be nodes that wait for this very call. `may_start` is asked at the last
    moment, in the thread that then calls the function.
    """

    def __init__(
        self, function: Callable[[], object], call: Call, graph_loop: Loop, may_start: Callable[[], bool] = lambda: True
    ) -> None:
        self._function = function
        self._graph_loop = graph_loop
        self._may_start = may_start
        self._since = CLOCK.now()
        self._on_loop: Future[None] | None = None
        self._kernel_loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[Returned | Raised] = self._kernel_loop.create_future()
        context = contextvars.copy_context()
        context.run(CALL.set, call)
        if inspect.iscoroutinefunction(function):
            self._on_loop = context.run(graph_loop.submit, self._await(self._call))
        else:
            threading.Thread(target=context.run, args=[self._call_in_thread], name="effect", daemon=True).start()

    async def outcome(self, timeout_seconds: float, extend: Callable[[], Awaitable[bool]]) -> Returned | Raised:
        """After the time-out a coroutine is cancelled, but a thread can only be left behind.

        Another run's code may block the graph loop while the answer arrives. So a coroutine whose time runs out on a
        blocked loop gets more, for as long as `extend` agrees.
        """
        seconds, was_blocked, stopped = timeout_seconds, False, CLOCK.seconds_stopped()
        while not (await asyncio.wait([self._ended], timeout=seconds))[0]:
            if (seconds := self._since + timeout_seconds - CLOCK.now()) > 0:  # it started late
                if CLOCK.seconds_stopped() > stopped:  # or a debugger has held it, which the ledger must allow for
                    await extend()
                    seconds = max(seconds, _GRACE_SECONDS)
                continue
            is_blocked = self._on_loop is not None and not await self._graph_loop.responds(_BLOCKED_SECONDS)
            if not (self._ended.done() or ((is_blocked or was_blocked) and await extend())):
                self._may_start = lambda: False
                if self._on_loop is not None:
                    self._on_loop.cancel()
                return Raised(TimeoutError(f"no answer within {timeout_seconds:g} s"))
            seconds, was_blocked = _GRACE_SECONDS, is_blocked
        return self._ended.result()

    def _call(self) -> Any:
        if not self._may_start():
            raise NotStarted
        self._since = CLOCK.now()
        return self._function()

    def _call_in_thread(self) -> None:
        try:
            value = self._call()
        except BaseException as error:  # noqa: BLE001 - whatever ends the function, the ledger must hear of it
            self._end(Raised(error))
            return
        if inspect.isawaitable(value):  # a lambda around a coroutine
            self._on_loop = self._graph_loop.submit(self._await(lambda: value))
        else:
            self._end(Returned(value))

    async def _await(self, start: Callable[[], Awaitable[Any]]) -> None:
        try:
            self._end(Returned(await start()))
        except BaseException as error:  # noqa: BLE001 - as above
            self._end(Raised(error))

    def _end(self, outcome: Returned | Raised) -> None:
        self._kernel_loop.call_soon_threadsafe(self._ended.set_result, outcome)

"""Runs an effect's own functions, sync or async, under a time-out."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from runstead.sdk import Call
from runstead.sdk._call import CALL


@dataclass(frozen=True)
class Returned:
    value: Any


@dataclass(frozen=True)
class Raised:
    error: BaseException


async def run(function: Callable[[], object], call: Call, timeout_seconds: float) -> Returned | Raised:
    """After the time-out a coroutine is cancelled, but a thread can only be left behind."""
    context = contextvars.copy_context()
    context.run(CALL.set, call)
    task = asyncio.create_task(_outcome(function), context=context)
    await asyncio.wait([task], timeout=timeout_seconds)
    if task.done():
        return task.result()
    task.cancel()
    return Raised(TimeoutError(f"no answer within {timeout_seconds:g} s"))


async def _outcome(function: Callable[[], object]) -> Returned | Raised:
    try:
        if inspect.iscoroutinefunction(function):
            return Returned(await function())
        outcome = await _in_own_thread(function)
        if isinstance(outcome, Returned) and inspect.isawaitable(outcome.value):  # a lambda around a coroutine
            return Returned(await outcome.value)
        return outcome
    except BaseException as error:  # noqa: BLE001 - whatever ends the function, the ledger must hear of it
        return Raised(error)


async def _in_own_thread(function: Callable[[], object]) -> Returned | Raised:
    """No pool is used: its threads could all be nodes that wait for this very call."""
    outcome: Future[Returned | Raised] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(Returned(function()))
        except BaseException as error:  # noqa: BLE001 - as above
            outcome.set_result(Raised(error))

    threading.Thread(target=contextvars.copy_context().run, args=[work], name="effect", daemon=True).start()
    return await asyncio.wrap_future(outcome)

"""The one place where a failed model call is tried again."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import var_child_runnable_config

from runstead.worker.models.errors import answer_in, causes, may_pass, retry_after_seconds
from runstead.worker.runtime.outcomes import Failed, Released, Stop
from runstead.worker.sanitize import describe

T = TypeVar("T")

# A longer wait is spent in the queue, where it holds no worker's slot.
LONGEST_WAIT_SECONDS = 30
LONGEST_DELAY_SECONDS = 24 * 3600


class FailureCounter(BaseCallbackHandler):
    """The run's handler that knows how many model calls have failed in a row, earlier attempts included."""

    model_failures: int


async def with_retries(call: Callable[[], Awaitable[T]], retry_times: int) -> T:
    failures = _failures_so_far()
    while True:
        try:
            return await call()
        except Exception as error:  # noqa: BLE001 - providers share no error type, and each one ends as a Stop
            failures += 1
            if stop := stop_after(error, failures, retry_times):
                raise stop from None
            backoff = min(0.5 * 2 ** min(failures - 1, 6), LONGEST_WAIT_SECONDS) * random.uniform(0.75, 1)
            wait = max(retry_after_seconds(error) or 0, backoff)
        await asyncio.sleep(wait)


def stop_after(error: BaseException, failures: int, retry_times: int) -> Stop | None:
    """How the attempt ends after this failure; None if the call is worth trying again right here."""
    if failures > retry_times or not may_pass(error):
        return model_error(error)
    if (delay := retry_after_seconds(error) or 0) > LONGEST_WAIT_SECONDS:
        return Stop(Released("rate_limited", min(delay, LONGEST_DELAY_SECONDS)))
    return None


def model_error(error: BaseException) -> Stop:
    """A run's error is shown to its creator, and a provider's words may quote the system prompt."""
    if (answer := answer_in(error)) is None:
        *_, root = causes(error)
        beneath = f" ({describe(root)})" if root is not error else ""
        return Stop(Failed("model_error", f"The model call failed: {describe(error)}{beneath}"))
    details = [f"HTTP {answer.status}" if answer.status else "", answer.code[:64]]
    cause = ", ".join(filter(None, [type(error).__name__, *details]))
    return Stop(Failed("model_error", f"The model call failed ({cause}). The trace has the provider's message."))


def _failures_so_far() -> int:
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    handlers = getattr(callbacks, "handlers", ())
    return next((handler.model_failures for handler in handlers if isinstance(handler, FailureCounter)), 0)

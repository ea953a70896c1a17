"""What went wrong in a run's code, told to the worker's log and kept for the run's trace, where an admin reads it."""

import traceback
from collections import deque
from contextvars import ContextVar

import structlog

from runstead.internal.limits import scrub
from runstead.worker.redaction import redact
from runstead.worker.sanitize import MAX_ERROR_CHARS, describe, truncate

log = structlog.get_logger()

_MAX_CHARS = 12_000
_MAX_PER_ATTEMPT = 5

_KEPT: ContextVar[deque[str]] = ContextVar("runstead_tracebacks")


def keep_tracebacks() -> deque[str]:
    """Holds the latest that are reported in this context, and in the tasks and threads that it starts."""
    kept: deque[str] = deque(maxlen=_MAX_PER_ATTEMPT)
    _KEPT.set(kept)
    return kept


def report_failure(what: str, error: BaseException, *, tool: str | None = None, with_frames: bool = True) -> None:
    text = _format(error) if with_frames else describe(error)
    log.warning(what, **({"tool": tool} if tool else {}), exception=text)
    if (kept := _KEPT.get(None)) is not None:
        kept.append(f"{what} ({scrub(tool)}):\n{text}" if tool else f"{what}:\n{text}")


def _format(error: BaseException) -> str:
    """Without local variables. Secrets go before anything is cut, since half of one would not be recognised."""
    text = "".join(
        truncate(scrub(redact(part.removesuffix("\n"))), MAX_ERROR_CHARS) + "\n"
        for part in traceback.format_exception(error)
    ).rstrip()
    if (excess := len(text) - _MAX_CHARS) <= 0:
        return text
    start = _MAX_CHARS // 3  # the first cause is at the top, and the error itself at the bottom
    return f"{text[:start]}\n… [{excess} characters left out]\n{text[start + excess :]}"

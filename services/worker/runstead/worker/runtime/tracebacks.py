"""What went wrong in a run's code, told to the worker's log and kept for the run's trace, where an admin reads it."""

import sysconfig
import traceback
from collections import deque
from contextvars import ContextVar
from types import TracebackType

import structlog

from runstead.internal.limits import scrub
from runstead.worker.redaction import redact
from runstead.worker.sanitize import MAX_ERROR_CHARS, describe, truncate

log = structlog.get_logger()

LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) + "/" for name in ("stdlib", "platstdlib", "purelib", "platlib")})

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
        for part in traceback.format_exception(type(error), error, _from_users_code(error))
    ).rstrip()
    if (excess := len(text) - _MAX_CHARS) <= 0:
        return text
    start = _MAX_CHARS // 3  # the first cause is at the top, and the error itself at the bottom
    return f"{text[:start]}\n… [{excess} characters left out]\n{text[start + excess :]}"


def _from_users_code(error: BaseException) -> TracebackType | None:
    """Leaves out the dozens of frames through which Runstead and LangGraph have called it, if it is there at all."""
    entry = error.__traceback__
    while entry and (
        entry.tb_frame.f_code.co_filename.startswith((*LIBRARY_FOLDERS, "<"))
        or str(entry.tb_frame.f_globals.get("__name__")).startswith("runstead.")
    ):
        entry = entry.tb_next
    return entry or error.__traceback__

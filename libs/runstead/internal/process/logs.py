"""One structured line on stderr for each record, libraries' records included."""

import logging
import sys
from typing import Any, TextIO, cast

import structlog
from prometheus_client import Counter
from structlog.typing import EventDict, Processor

from runstead.internal.process.settings import ProcessSettings

# These log whole URLs, which may hold tickets or keys.
_CHATTY_LIBRARIES = ("httpx", "httpx2", "httpcore", "httpcore2", "openai", "anthropic", "uvicorn", "mcp", "grpc")

_EXTRA = structlog.stdlib.ExtraAdder()

_FAILED_WRITES = Counter("runstead_log_failures", "Writes to stdout or stderr that failed, as on a full disk.")


class _LossyStream:
    """Loses what cannot be written. Otherwise a full disk would make every log call and `print` raise."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except OSError:
            _FAILED_WRITES.inc()
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError:
            _FAILED_WRITES.inc()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _add_extra(logger: logging.Logger, method: str, line: EventDict) -> EventDict:
    """A `logging` record's `extra` fields. One that is named like a field of ours, such as `run_id`, gets a prefix."""
    record = line["_record"]
    line["logger"] = record.name
    for name, value in _EXTRA(logger, method, {"_record": record}).items():
        if name != "_record":
            line[f"extra_{name}" if name in line else str(name)] = value
    return line


def configure_logs(service: str, settings: ProcessSettings) -> None:
    sys.stdout, sys.stderr = (cast(TextIO, _LossyStream(stream)) for stream in (sys.stdout, sys.stderr))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    enrich: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        lambda _logger, _method, record: {**record, "service": service},
        # A plain traceback: the richer ones show local variables.
        structlog.processors.format_exc_info,
    ]
    render: Processor = (
        structlog.processors.JSONRenderer()
        if settings.log_format == "json"
        else structlog.dev.ConsoleRenderer(
            colors=False, repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
        )
    )
    structlog.configure(
        processors=[*enrich, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=[*enrich, _add_extra]))
    logging.basicConfig(handlers=[handler], level=level, force=True)
    for library in _CHATTY_LIBRARIES:
        logging.getLogger(library).setLevel(logging.WARNING)

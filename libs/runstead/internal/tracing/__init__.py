"""OpenTelemetry, for a process whose `OTEL_*` variables ask for it.

Any other process must not pay for it, so this module imports none of it, and the modules that do are imported only
by those who have been given a tracer.
"""

import contextlib
import os
from contextvars import ContextVar
from typing import TYPE_CHECKING

import structlog

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

log = structlog.get_logger()

# Names the span of the gRPC call that is being served. Empty while tracing is off.
TRACEPARENT: ContextVar[str] = ContextVar("traceparent", default="")


def start_tracing(service: str, resources: contextlib.AsyncExitStack) -> "Tracer | None":
    has_endpoint = _variable("EXPORTER_OTLP_TRACES_ENDPOINT") or _variable("EXPORTER_OTLP_ENDPOINT")
    exporter = _variable("TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    if exporter == "none" or _variable("SDK_DISABLED") == "true":
        return None
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL") or _variable("EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
    if (exporter, protocol) != ("otlp", "http/protobuf"):
        log.warning("tracing is off: it needs otlp over http/protobuf", exporter=exporter, protocol=protocol)
        return None

    from runstead.internal.tracing.exporting import exporting

    return resources.enter_context(exporting(service))


def captures_content() -> bool:
    return _variable("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in ("true", "span_only", "span_and_event")


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()

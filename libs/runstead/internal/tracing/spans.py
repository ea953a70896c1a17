"""From a W3C `traceparent` to a span's parent and back, and how a span says that it failed."""

from opentelemetry.context import Context
from opentelemetry.trace import Span, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_W3C = TraceContextTextMapPropagator()


def parent_from(traceparent: str, tracestate: str = "") -> Context:
    """A `traceparent` that is empty or malformed gives no parent, and so a new trace."""
    headers = {"traceparent": traceparent, "tracestate": tracestate}
    return _W3C.extract({name: value for name, value in headers.items() if value})


def traceparent_of(span: Span) -> str:
    headers: dict[str, str] = {}
    _W3C.inject(headers, set_span_in_context(span))
    return headers.get("traceparent", "")


def mark_failed(span: Span, kind: str, description: str | None = None) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, description)

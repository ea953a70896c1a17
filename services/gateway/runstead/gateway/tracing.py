"""A span for each request. It names the route and never the URL, which may hold a ticket."""

from opentelemetry.trace import SpanKind, Tracer
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runstead.gateway.middleware import METHODS
from runstead.internal.tracing.spans import mark_failed, parent_from, traceparent_of

_PROBES = ("/healthz", "/readyz")


def traced(app: ASGIApp, tracer: Tracer) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in _PROBES:
            return await app(scope, receive, send)
        headers = MutableHeaders(scope=scope)
        method = scope["method"] if scope["method"] in METHODS else "_OTHER"
        parent = parent_from(headers.get("traceparent", ""), headers.get("tracestate", ""))
        span = tracer.start_span(method, parent, SpanKind.SERVER, {"http.request.method": method})
        headers["traceparent"] = traceparent_of(span)  # which the endpoint passes on

        async def noting(message: Message) -> None:
            if message["type"] == "http.response.start":
                span.set_attribute("http.response.status_code", message["status"])
                if message["status"] >= 500:
                    mark_failed(span, str(message["status"]))
            await send(message)

        try:
            return await app(scope, receive, noting)
        finally:
            if route := getattr(scope.get("route"), "path", None):
                span.update_name(f"{method} {route}")
                span.set_attribute("http.route", route)
            span.end()

    return wrapped

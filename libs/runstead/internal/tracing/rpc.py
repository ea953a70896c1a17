"""A span for each public gRPC call. Internal calls have none: each serves a batch of runs from many traces."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from opentelemetry.trace import Span, SpanKind, Tracer

from runstead.internal.tracing import TRACEPARENT
from runstead.internal.tracing.spans import mark_failed, parent_from, traceparent_of

_OUR_FAULTS = ("INTERNAL", "UNAVAILABLE", "UNKNOWN")
_RUN_ID_CHARS = 36


class TracedCalls(grpc.aio.ServerInterceptor):
    """Goes outside the interceptor that turns refusals into statuses and every handler into a coroutine."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        handler = await continuation(details)
        if handler is None or not details.method.startswith("/runstead.v1."):
            return handler

        async def traced(request: Any, context: Any) -> Any:
            span, status = self._start(details), "OK"
            TRACEPARENT.set(traceparent_of(span))
            _note_run(span, request)
            try:
                reply = await (handler.unary_unary or handler.unary_stream)(request, context)
                _note_run(span, getattr(reply, "run", None))
                return reply
            except asyncio.CancelledError:
                status = "CANCELLED"
                raise
            except grpc.aio.AbortError:
                status = context.code().name
                raise
            finally:
                span.set_attribute("rpc.status_code", status)
                if status in _OUR_FAULTS:
                    mark_failed(span, status)
                span.end()

        if handler.response_streaming:
            return grpc.unary_stream_rpc_method_handler(
                traced, handler.request_deserializer, handler.response_serializer
            )
        return grpc.unary_unary_rpc_method_handler(traced, handler.request_deserializer, handler.response_serializer)

    def _start(self, details: grpc.HandlerCallDetails) -> Span:
        method = details.method.removeprefix("/")
        headers = {name: str(value) for name, value in details.invocation_metadata or ()}
        parent = parent_from(headers.get("traceparent", ""), headers.get("tracestate", ""))
        attributes = {"rpc.system.name": "grpc", "rpc.method": method}
        return self._tracer.start_span(method, parent, SpanKind.SERVER, attributes)


def _note_run(span: Span, message: object) -> None:
    if run_id := getattr(message, "run_id", ""):
        span.set_attribute("runstead.run.id", run_id[:_RUN_ID_CHARS])

"""Sends spans to a collector, from a thread, through a queue that drops spans when it is full."""

import contextlib
import threading
from collections.abc import Iterator

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Tracer

_FLUSH_SECONDS = 3


@contextlib.contextmanager
def exporting(service: str) -> Iterator[Tracer]:
    """The provider is not the global one. That is left to users' code, whose libraries may record prompts."""
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: f"runstead-{service}"}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    try:
        yield provider.get_tracer("runstead")
    finally:
        # A collector that is down must not delay a stop.
        flushing = threading.Thread(target=provider.shutdown, name="flush spans", daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)

"""An OTLP/HTTP collector on loopback."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.harness import until


@dataclass
class Span:
    service: str
    name: str
    trace_id: str
    id: str
    parent_id: str
    started: int
    ended: int
    failed: bool
    attributes: dict


class Collector(ThreadingHTTPServer):
    """`received` is every byte that it was sent. While `refusing`, it answers as one that is overloaded."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Export)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.received, self.refusing = [], bytearray(), False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def find(self, name, count=1, **fields):
        """Wait for that many spans, and return them oldest first. A field may be `run_id`, or one of a `Span`'s."""

        def arrived():
            named = [span for span in self.spans if span.name == name]
            found = [s for s in named if fields.items() <= {**vars(s), "run_id": s.attributes.get(_RUN_ID)}.items()]
            return len(found) >= count and sorted(found, key=lambda span: span.started)

        return until(arrived)

    def children(self, parent):
        return sorted((span for span in self.spans if span.parent_id == parent.id), key=lambda span: span.started)


_RUN_ID = "runstead.run.id"


class _Export(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = 503 if self.server.refusing else 200 if self.path == "/v1/traces" else 404
        if status == 200:
            self.server.received += body
            self.server.spans += list(_spans(ExportTraceServiceRequest.FromString(body)))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def _spans(request):
    for resource in request.resource_spans:
        service = _plain(resource.resource.attributes)["service.name"]
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            ids = (span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
            times = (span.start_time_unix_nano, span.end_time_unix_nano)
            failed = span.status.code == Status.STATUS_CODE_ERROR
            yield Span(service, span.name, *ids, *times, failed, _plain(span.attributes))


def _plain(attributes):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in attributes}

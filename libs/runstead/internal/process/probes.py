"""`/metrics`, `/healthz` and `/readyz`, served from a thread so that a busy event loop does not look dead."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol

from prometheus_client import generate_latest


class Health(Protocol):
    def not_alive(self) -> list[str]: ...
    def not_ready(self) -> list[str]: ...
    def failing(self) -> list[str]: ...


@contextlib.contextmanager
def serve_probes(host: str, port: int, health: Health) -> Iterator[None]:
    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    class Probes(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            match self.path:
                case "/metrics":
                    self.reply(HTTPStatus.OK, generate_latest())
                case "/healthz" if reasons := health.not_alive():
                    self.reply(HTTPStatus.SERVICE_UNAVAILABLE, f"not alive: {', '.join(reasons)}\n".encode())
                case "/readyz" if reasons := health.not_ready():
                    self.reply(HTTPStatus.SERVICE_UNAVAILABLE, f"not ready: {', '.join(reasons)}\n".encode())
                case "/readyz" if reasons := health.failing():
                    self.reply(HTTPStatus.OK, f"ready, but failing: {', '.join(reasons)}\n".encode())
                case "/readyz" | "/healthz":
                    self.reply(HTTPStatus.OK, b"ok\n")
                case _:
                    self.reply(HTTPStatus.NOT_FOUND, b"not found\n")

        def reply(self, status: HTTPStatus, body: bytes) -> None:
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes come every few seconds, and are not worth a line each."""

    with Server((host, port), Probes) as server:
        threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()

"""A TCP proxy between two ports of loopback, for trying out links that are cut, slow or silent."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from runstead._local.devstack.ports import HOST


@dataclass(eq=False)
class _Link:
    client: socket.socket
    server: socket.socket
    silent: bool

    def cut(self) -> None:
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    """Listens on `port` while it is entered. Any thread may change it at any time."""

    def __init__(self, target_port: int) -> None:
        self.target_port = target_port
        """Where new connections go."""
        self.delay_seconds = 0.0
        """Added in each direction."""
        self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        self._links: set[_Link] = set()
        self._refuses_new = self._silences_new = False

    def __enter__(self) -> Self:
        _start(self._accept)
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut(new_too=True)

    def cut(self, *, new_too: bool = False) -> None:
        """Close the open connections. With `new_too`, also those that are made until `heal`."""
        self._refuses_new = new_too
        for link in list(self._links):
            link.cut()

    def silence(self, *, new_too: bool = False) -> None:
        """Pass on nothing more for the open connections, not even that one end has closed. They never recover.

        With `new_too`, the same goes for those that are made until `heal`.
        """
        self._silences_new = new_too
        for link in list(self._links):
            link.silent = True

    def heal(self) -> None:
        """Let new connections work, and end the delay."""
        self._refuses_new = self._silences_new = False
        self.delay_seconds = 0

    def _accept(self) -> None:
        with contextlib.suppress(OSError):  # the listener was closed
            while True:
                _start(self._serve, self._listener.accept()[0])

    def _serve(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError), socket.create_connection((HOST, self.target_port)) as server:
            link = _Link(client, server, self._silences_new)
            self._links.add(link)
            if not self._refuses_new:
                replies = _start(self._relay, link, server, client)
                self._relay(link, client, server)
                replies.join()
            self._links.remove(link)

    def _relay(self, link: _Link, source: socket.socket, sink: socket.socket) -> None:
        """Another thread writes delayed chunks, so that the delays of those that follow each other do not add up."""
        chunks: queue.Queue[tuple[float, bytes]] = queue.Queue(256)

        def pass_on(chunk: bytes) -> None:
            if not link.silent:
                with contextlib.suppress(OSError):
                    sink.sendall(chunk) if chunk else link.cut()

        def write() -> None:
            while True:
                due, chunk = chunks.get()
                time.sleep(max(0, due - time.monotonic()))
                pass_on(chunk)
                chunks.task_done()
                if not chunk:
                    return

        writer = _start(write)
        with contextlib.suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(65536):
                if self.delay_seconds:
                    chunks.put((time.monotonic() + self.delay_seconds, chunk))
                else:
                    chunks.join()
                    pass_on(chunk)
        chunks.put((0, b""))
        writer.join()


def _start(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread

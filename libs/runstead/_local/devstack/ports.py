"""Loopback ports that stay ours while the process that listens on one is restarted."""

import socket
import sys

from runstead._local.devstack import StackError

HOST = "127.0.0.1"


class Ports:
    """Each port is held by a socket that is bound but does not listen.

    Linux gives such a port to no other program that asks for a free one, yet lets a server listen on it.
    """

    def __init__(self) -> None:
        self._holders: dict[int, socket.socket] = {}

    def reserve(self, port: int = 0) -> int:
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(port))
        try:
            holder.bind((HOST, port))
        except OSError as error:
            holder.close()
            raise StackError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        port = int(holder.getsockname()[1])
        self._holders[port] = holder
        if sys.platform != "linux":
            holder.close()
        return port

    def release(self, port: int) -> None:
        self._holders.pop(port).close()

    def close(self) -> None:
        for holder in self._holders.values():
            holder.close()

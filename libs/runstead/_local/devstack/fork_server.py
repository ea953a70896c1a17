"""A script that imports libraries once, and then forks processes that need not. `forking.py` is its client.

Its arguments are modules to import. Its standard input is a socket, on which each request arrives as descriptors: a
connection, and for a fork also its input and its log. The request itself is then read from that connection.
"""

import contextlib
import gc
import importlib
import os
import runpy
import signal
import socket
import sys
import time
import traceback
from collections.abc import Iterable
from multiprocessing.connection import Connection
from typing import NoReturn


def main() -> NoReturn:
    requests = socket.socket(fileno=0)
    for name in sys.argv[1:]:
        importlib.import_module(name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the system reaps the processes that wait for the forks
    requests.send(b"ready")
    while True:
        gc.freeze()  # a fork then shares these objects' memory for longer
        _, (client, *streams), _, _ = socket.recv_fds(requests, 1, 3)
        with contextlib.suppress(EOFError), Connection(client) as connection:
            request = connection.recv()
            if not streams:
                _preload(request)
            elif not os.fork():
                requests.detach()
                _fork_and_wait(connection, streams[0], streams[1], *request)
        for descriptor in streams:
            os.close(descriptor)


def _preload(modules: Iterable[str]) -> None:
    for name in modules:
        with contextlib.suppress(Exception):  # then each fork imports it by itself, and says what is wrong
            importlib.import_module(name)


def _fork_and_wait(connection: Connection, stdin: int, log: int, arguments: list[str], env: dict[str, str]) -> NoReturn:
    """The client is sent the fork's pid, and later its status. Neither of these two processes needs the server."""
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for source, target in ((stdin, 0), (log, 1), (log, 2)):
            os.dup2(source, target)
        os.close(stdin)
        os.close(log)
        if pid := os.fork():
            os.close(0)
            connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        else:
            os.setsid()
            with connection:
                connection.send(os.getpid())
            os._exit(_run_module(arguments, env))
    finally:
        os._exit(1)


def _run_module(arguments: list[str], env: dict[str, str]) -> int:
    """As `python -m` would. Returns the exit status."""
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    if numpy_random := sys.modules.get("numpy.random"):  # unlike `random`, it would give each fork the same numbers
        numpy_random.seed()
    importlib.invalidate_caches()
    sys.argv[:] = arguments
    try:
        runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        if ending.code is None or isinstance(ending.code, int):
            return ending.code or 0
        print(ending.code, file=sys.stderr)
        return 1
    except BaseException:  # noqa: BLE001 - as the interpreter does
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    main()

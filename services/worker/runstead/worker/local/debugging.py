"""Lets pdb and debugpy stop the project's code, and only that.

The kernel's thread goes on, so leases are renewed as ever. The clock of time limits stands still meanwhile.
"""

import builtins
import contextlib
import fcntl
import importlib
import os
import pdb
import socket
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import structlog

from runstead.internal.process import Process
from runstead.worker.runtime.clock import CLOCK

log = structlog.get_logger()

_HOST = "127.0.0.1"
_POLL_SECONDS = 0.05
_OPEN_PDB = sys.breakpointhook

_one_thread_at_the_prompt = threading.RLock()


def use_terminal(input_descriptor: int, output_descriptor: int) -> None:
    """Have `breakpoint()` and `pdb` talk to these, since the worker's own output goes to its log."""
    keyboard = os.fdopen(input_descriptor, errors="replace")
    screen = os.fdopen(output_descriptor, "w", errors="replace")

    class TerminalPdb(pdb.Pdb):
        def __init__(self, *args: Any, **options: Any) -> None:
            options.update(stdin=keyboard, stdout=screen, nosigint=True)
            super().__init__(*args, **options)

        def interaction(self, *args: Any, **options: Any) -> None:
            with CLOCK.stopped(), _one_thread_at_the_prompt, _one_worker_at_the_prompt(output_descriptor):
                super().interaction(*args, **options)

        def do_EOF(self, arg: str) -> bool | None:
            """Go on with the run. With nobody at the keyboard, pdb would otherwise make it fail."""
            self.message("")
            return self.do_continue(arg)

    pdb.Pdb = TerminalPdb  # type: ignore[misc]


@contextlib.contextmanager
def _one_worker_at_the_prompt(screen: int) -> Iterator[None]:
    with contextlib.ExitStack() as locked:
        with contextlib.suppress(OSError):  # not every kind of file can be locked
            fcntl.lockf(screen, fcntl.LOCK_EX)
            locked.callback(fcntl.lockf, screen, fcntl.LOCK_UN)
        yield


def allow_debugpy(process: Process, port: int) -> None:
    """Call this on the kernel's thread. It also serves a debugpy that the project, or an editor, has started."""
    # At a breakpoint, debugpy and PyCharm stop every thread but those with this mark.
    vars(threading.current_thread())["pydev_do_not_trace"] = True
    attached = process.resources.enter_context(contextlib.ExitStack())
    was_attached = False

    async def follow_debugger() -> None:
        nonlocal was_attached
        debugpy: Any = sys.modules.get("debugpy")
        # Asking it any sooner would have this thread load its server, which takes a second.
        is_attached = hasattr(sys.modules.get("debugpy.server.api"), "listen") and debugpy.is_client_connected()
        if is_attached and not was_attached:
            attached.enter_context(CLOCK.stopped())
            sys.breakpointhook = debugpy.breakpoint
        elif was_attached and not is_attached:
            attached.close()
            sys.breakpointhook = _OPEN_PDB
        was_attached = is_attached

    process.repeat("watch for a debugger", follow_debugger, pause_seconds=0.25, vital=False)
    if port:
        threading.Thread(target=_listen, args=[port], name="debugpy", daemon=True).start()


def _listen(port: int) -> None:
    """The worker that this one replaces has the port until it has handed over its runs."""
    os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")  # a warning about stepping into Python's own start-up
    while not _is_free(port):
        time.sleep(_POLL_SECONDS)
    with _keeping_pdb():
        debugpy = importlib.import_module("debugpy")
        debugpy.configure(subProcess=False)
        # An adapter in a process of its own could outlive a worker that is killed, and keep the port.
        debugpy.listen((_HOST, port), in_process_debug_adapter=True)
    log.info("a debugger can attach", address=f"{_HOST}:{port}")


@contextlib.contextmanager
def _keeping_pdb() -> Iterator[None]:
    """As debugpy loads, it takes over the hook of `breakpoint()`, and then ignores it until an editor attaches."""
    through_the_hook, builtins.breakpoint = builtins.breakpoint, _OPEN_PDB  # runs go on meanwhile
    try:
        yield
    finally:
        sys.breakpointhook, builtins.breakpoint = _OPEN_PDB, through_the_hook


def _is_free(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_server((_HOST, port)):
        return True
    return False

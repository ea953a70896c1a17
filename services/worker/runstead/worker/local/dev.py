"""A worker that can be swapped for one with newer code, and debugged. `_local/devstack/dev_worker.py` starts it.

Its standard input is a pipe to the stack. Through it come the terminal's descriptors, and then the word to take work.
The worker answers with what it has imported: once it has loaded the project, and again whenever there is more.
"""

import asyncio
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

from pydantic import Field

from runstead.internal.process import Process, Settings, load_settings
from runstead.worker import main as worker
from runstead.worker.local import debugging
from runstead.worker.runtime.attempt import Dependencies
from runstead.worker.runtime.isolation import connect_to_parent
from runstead.worker.runtime.tracebacks import LIBRARY_FOLDERS

_REPORT_SECONDS = 0.25


class _DebugSettings(Settings):
    debug_port: int = Field(0, description="Where debugpy listens; 0 for nowhere.")


class _Imports:
    """Tells the stack the names of the libraries' modules, and the files of the project's own."""

    def __init__(self, stack: Connection) -> None:
        self._stack = stack
        self._reported: set[str] = set()

    async def report(self) -> None:
        if len(sys.modules) == len(self._reported):
            return
        libraries, files = [], []
        modules = sys.modules.copy()
        for name, module in modules.items():
            # Not `getattr`: some libraries' modules import or warn when they are asked for an attribute.
            file = None if name in self._reported else getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file.startswith(LIBRARY_FOLDERS):
                libraries.append(name)
            elif isinstance(file, str) and not name.startswith(("runstead.", "__main__")):
                files.append(file)
        self._reported = set(modules)
        self._stack.send((libraries, files))


def main(child: Sequence[str] = (worker.__name__,)) -> None:
    stack = connect_to_parent()
    debugging.use_terminal(recv_handle(stack), recv_handle(stack))
    debug_port = load_settings(_DebugSettings).debug_port

    async def start(settings: worker.WorkerSettings, process: Process, dependencies: Dependencies) -> None:
        imports = _Imports(stack)
        await imports.report()
        await asyncio.to_thread(stack.recv)
        process.repeat("report imports", imports.report, pause_seconds=_REPORT_SECONDS, vital=False)
        debugging.allow_debugpy(process, debug_port)
        await worker.take_work(settings, process, dependencies, child)

    worker.main(start)


if __name__ == "__main__":
    main()

"""The stack's side of `runstead.worker.local.dev`: a worker that says what it has imported, and waits for its turn."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from runstead._local.devstack.forking import ForkedChild
from runstead._local.devstack.sources import Version, version_of


class DevWorker(ForkedChild):
    """It loads the project when it is started, but takes no work before `release`."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.has_loaded = False
        self.files: dict[Path, Version | None] = {}
        """The project's modules that it has imported, as they were then."""
        self._is_released = False
        self._pipe: Connection | None = None

    def release(self) -> None:
        self._is_released = True
        if self._pipe:
            with contextlib.suppress(OSError):  # it has died, and is released when it is started again
                self._pipe.send("take work")

    @contextlib.contextmanager
    def launch_options(self) -> Iterator[dict[str, Any]]:
        self._pipe, theirs = Pipe()
        with theirs, Path(os.devnull).open("r+") as nowhere:
            for stream in (sys.__stdin__, sys.__stderr__):
                send_handle(self._pipe, (stream or nowhere).fileno(), 0)
            if self._is_released:
                self.release()
            yield {"args": self.command, "stdin": theirs.fileno()}
        threading.Thread(target=self._note_imports, args=[self._pipe], daemon=True).start()

    def _note_imports(self, pipe: Connection) -> None:
        with contextlib.suppress(EOFError, OSError), pipe:
            while True:
                libraries, files = pipe.recv()
                self.files = {path: version_of(path) for path in map(Path, files)} | self.files
                self.has_loaded = True
                if self.fork_server:
                    self.fork_server.preload(libraries)

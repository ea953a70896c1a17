"""Keeps children running, and leaves none behind."""

import contextlib
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from runstead._local.devstack import StackError, warden
from runstead._local.devstack.child import Child, Process

_STEADY_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 3


class Supervisor:
    """One thread waits for each child, and starts it again when it ends.

    `on_exit` is called with a child that ended unasked and its status, and `on_change` whenever a pid has changed.
    `lock` is a descriptor that stays open, and `marker` a file that stays, no longer than the children do.
    """

    def __init__(
        self, lock: int, marker: Path, on_exit: Callable[[Child, int], None], on_change: Callable[[], None]
    ) -> None:
        self._on_exit = on_exit
        self._on_change = on_change
        self._changed = threading.Condition()
        self._watchers: dict[Child, threading.Thread] = {}
        self._held: set[Child] = set()
        self._retired: set[Child] = set()
        self._warden = subprocess.Popen(
            [sys.executable, "-I", "-S", warden.__file__, marker],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
            bufsize=0,
        )

    def keep(self, child: Child) -> None:
        with self._changed:
            self._watchers[child] = threading.Thread(target=self._watch, args=(child, self._spawn(child)), daemon=True)
            self._watchers[child].start()

    def run(self, child: Child, meanwhile: Callable[[], None]) -> None:
        """Run a child once, to its end. If it fails, so does this, with its words."""
        process = self._spawn(child)
        try:
            while process.poll() is None:
                meanwhile()
        finally:
            child.signal(signal.SIGKILL)
            self._reap(child, process)
        if process.returncode:
            raise StackError(child.last_words() or f"{child.name} ended with status {process.returncode}")

    @contextlib.contextmanager
    def held(self, children: Iterable[Child]) -> Iterator[None]:
        """Do not restart these until the block ends."""
        held = set(children)
        with self._changed:
            self._held |= held
        try:
            yield
        finally:
            with self._changed:
                self._held -= held
                self._changed.notify_all()

    def retire(self, children: Iterable[Child]) -> dict[Child, threading.Thread]:
        """Ask them to stop, for good. Returns the threads that end when they have."""
        with self._changed:
            watchers = {child: self._watchers[child] for child in children if child in self._watchers}
            self._retired.update(watchers)
            self._changed.notify_all()
        for child in watchers:
            child.stop()
        return watchers

    def stop(self, children: Iterable[Child], grace_seconds: float) -> None:
        watchers = self.retire(children)
        deadline = time.monotonic() + grace_seconds
        for child, watcher in watchers.items():
            watcher.join(max(0, deadline - time.monotonic()))
            child.signal(signal.SIGKILL)
            watcher.join()

    def close(self) -> None:
        """Whatever has not been stopped is aborted."""
        with self._changed:
            self._retired.update(self._watchers)
            self._changed.notify_all()
        for child in self._watchers:
            child.signal(child.abort_signal)
        self.stop(self._watchers, 3)
        self._warden.communicate()

    def _watch(self, child: Child, process: Process) -> None:
        pause_seconds = 0.0
        while True:
            started = time.monotonic()
            status = self._reap(child, process)
            if child not in self._retired and child not in self._held:
                self._on_exit(child, status)
            # A child that gives up at once, such as a worker whose project is being edited, must not spin.
            gave_up = status > 0 and time.monotonic() - started < _STEADY_SECONDS
            pause_seconds = min(2 * pause_seconds + 0.1, _LONGEST_PAUSE_SECONDS) if gave_up else 0
            if (restarted := self._restart(child, pause_seconds)) is None:
                return
            process = restarted

    def _restart(self, child: Child, pause_seconds: float) -> Process | None:
        """Keeps trying, since the disk may be full or memory short. Returns None once the child is retired."""
        with self._changed:
            self._on_change()
            while True:
                self._changed.wait_for(lambda: child in self._retired, pause_seconds)
                self._changed.wait_for(lambda: child in self._retired or child not in self._held)
                if child in self._retired:
                    return None
                with contextlib.suppress(OSError):
                    process = self._spawn(child)
                    self._on_change()
                    return process
                pause_seconds = 1

    def _spawn(self, child: Child) -> Process:
        process = child.spawn()
        self._tell_warden(process.pid, child.abort_signal)
        return process

    def _reap(self, child: Child, process: Process) -> int:
        status = process.wait()
        child.end_orphans()
        self._tell_warden(process.pid, 0)
        return status

    def _tell_warden(self, group: int, abort_signal: int) -> None:
        assert self._warden.stdin
        with contextlib.suppress(BrokenPipeError):
            self._warden.stdin.write(b"%d %d\n" % (group, abort_signal))

"""One process of a stack: how it is started, asked whether it is ready, and stopped."""

import contextlib
import http.client
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from runstead._local.devstack.ports import HOST
from runstead._local.devstack.warden import signal_group


class Process(Protocol):
    """What a stack needs of a `Popen`."""

    pid: int
    returncode: int | None

    def poll(self) -> int | None: ...
    def wait(self) -> int: ...
    def send_signal(self, number: int, /) -> None: ...


class Child:
    stop_signal = signal.SIGTERM
    abort_signal = signal.SIGKILL

    def __init__(
        self,
        kind: str,
        replica: int,
        command: Sequence[str | Path],
        env: Mapping[str, str],
        logs: Path,
        *,
        port: int = 0,
        probe_port: int = 0,
        probe_path: str = "/readyz",
    ) -> None:
        self.kind = kind
        self.replica = replica
        self.name = f"{kind}-{replica + 1}" if replica else kind
        self.command = command
        self.env = dict(env)
        self.log = logs / f"{self.name}.log"
        self.port = port
        self.probe_port = probe_port
        self.process: Process | None = None
        self._probe_path = probe_path
        self._log_start = 0

    @property
    def pid(self) -> int | None:
        """None while it is not running."""
        process = self.process
        return process.pid if process and process.returncode is None else None

    def spawn(self) -> Process:
        with self.log.open("ab") as log, self.launch_options() as options:
            self._log_start = log.tell()
            self.process = self.launch(options, log.fileno())
        return self.process

    def launch(self, options: dict[str, Any], log: int) -> Process:
        """In a session of its own, a child does not hear Ctrl-C, so the stack can be stopped in order."""
        options = {"stdin": subprocess.DEVNULL, **options}
        return subprocess.Popen(**options, env=self.env, stdout=log, stderr=log, start_new_session=True)

    @contextlib.contextmanager
    def launch_options(self) -> Iterator[dict[str, Any]]:
        yield {"args": self.command}

    def signal(self, number: int) -> None:
        if pid := self.pid:
            signal_group(pid, number)

    def stop(self) -> None:
        """Ask the process alone: what it has started may be needed while it drains."""
        if self.process:
            self.process.send_signal(self.stop_signal)
        self.signal(signal.SIGCONT)

    def end_orphans(self) -> None:
        if self.process:
            signal_group(self.process.pid, signal.SIGKILL)

    def is_ready(self) -> bool:
        with contextlib.closing(http.client.HTTPConnection(HOST, self.probe_port, timeout=2)) as connection:
            try:
                connection.request("GET", self._probe_path)
                return connection.getresponse().status == 200
            except (OSError, http.client.HTTPException):
                return False

    def last_words(self) -> str:
        """The end of what it has written since it was last started."""
        with self.log.open("rb") as log:
            log.seek(max(self._log_start, self.log.stat().st_size - 4000))
            return log.read().decode(errors="replace").strip()

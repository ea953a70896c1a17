"""A private PostgreSQL server: on loopback, behind a password, with fsync on."""

import contextlib
import hashlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from runstead._local.devstack import StackError
from runstead._local.devstack.child import Child
from runstead._local.devstack.data_dir import DataDir, write_private
from runstead._local.devstack.ports import HOST
from runstead._local.devstack.programs import Say, find_postgres, unprivileged
from runstead.internal.project import ProjectError, load_project

_ENV = {"LC_ALL": "C", "PATH": os.defpath}


class Postgres(Child):
    stop_signal = signal.SIGINT
    abort_signal = signal.SIGQUIT

    def __init__(self, data_dir: DataDir, port: int, say: Say, replica: int = 0) -> None:
        self._home = data_dir.path / (f"postgres-{replica + 1}" if replica else "postgres")
        self._data = self._home / "data"
        self._passwords = data_dir.secrets
        # Shown in the title of each of the server's processes, which is how its orphans are recognised.
        self._cluster = "runstead-" + hashlib.sha256(bytes(self._home.resolve())).hexdigest()[:16]
        version = self._data / "PG_VERSION"
        major = int(version.read_text()) if version.exists() else None
        self._programs = find_postgres(major, say, pgvector=_pgvector_mark(data_dir).exists())
        settings = {
            "listen_addresses": HOST,
            "port": port,
            "unix_socket_directories": "",  # a socket's path may be only 107 bytes long
            "cluster_name": self._cluster,
            "max_connections": 200,
        }
        command = [self._programs / "postgres", *(f"--{name}={value}" for name, value in settings.items())]
        super().__init__("postgres", replica, [str(word) for word in command], _ENV, data_dir.logs, port=port)

    def url(self, role: str = "postgres") -> str:
        return f"postgresql://{role}:{self._passwords[role]}@{HOST}:{self.port}/postgres"

    def prepare(self) -> None:
        """Make the cluster, unless it is there. One that was cut short never gets the final name."""
        if self._data.exists():
            return
        if {path.name for path in self._home.glob("*")} - {"draft", "password", "password.new"}:
            raise StackError(f"{self._home} holds files that are not Runstead's; pass another --data-dir")
        self._make_home()
        password = self._home / "password"
        write_private(password, self._passwords["postgres"])
        _hand_over(password)
        with self._entered() as (home, options):
            command: list[str | Path] = [
                *(self._programs / "initdb", "-D", f"{home}/draft", "--encoding=UTF8", "--locale=C"),
                *("--username=postgres", "--auth=scram-sha-256", f"--pwfile={home}/password"),
            ]
            made = subprocess.run(command, env=_ENV, capture_output=True, text=True, **options)
        password.unlink()
        if made.returncode:
            raise StackError(f"PostgreSQL could not make its data in {self._home}:\n{made.stderr.strip()}")
        (self._home / "draft").rename(self._data)

    def copy_from(self, primary: "Postgres") -> None:
        """Make the cluster as a standby of one that is running."""
        self._make_home()
        with self._entered() as (home, options):
            flags = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
            primary._run_client("pg_basebackup", f"--pgdata={home}/data", *flags, **options)

    def delete_data(self) -> None:
        shutil.rmtree(self._home, ignore_errors=True)

    def sql(self, statement: str) -> str:
        """What one statement prints, as the superuser."""
        return self._run_client("psql", "--no-psqlrc", "--tuples-only", "--no-align", f"--command={statement}")

    def finds(self, condition: str) -> bool:
        """Whether the server answers, and finds an SQL condition true."""
        with contextlib.suppress(StackError):
            return self.sql(f"SELECT {condition}") == "t"
        return False

    @contextlib.contextmanager
    def launch_options(self) -> Iterator[dict[str, Any]]:
        with self._entered() as (home, options):
            yield {"args": [*self.command, "-D", f"{home}/data"], **options}

    def is_ready(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            state = (self._data / "postmaster.pid").read_text().splitlines()
            return state[:1] == [str(self.pid)] and state[-1].strip() == "ready"
        return False

    def signal(self, number: int) -> None:
        """Backends leave the server's process group, and it would not be frozen without them."""
        super().signal(number)
        if number in (signal.SIGSTOP, signal.SIGCONT):
            self._signal_backends(number)

    def end_orphans(self) -> None:
        """No new server starts while one of them holds the old one's shared memory."""
        self._signal_backends(signal.SIGKILL)

    def _make_home(self) -> None:
        self.delete_data()
        self._home.mkdir(0o700)
        _hand_over(self._home)

    def _run_client(self, program: str, *arguments: str, **options: Any) -> str:
        login = {"PGHOST": HOST, "PGPORT": str(self.port), "PGUSER": "postgres", "PGCONNECT_TIMEOUT": "10"}
        env = {**_ENV, **login, "PGPASSWORD": self._passwords["postgres"]}
        ran = subprocess.run([self._programs / program, *arguments], env=env, capture_output=True, text=True, **options)
        if ran.returncode:
            raise StackError(f"{program} failed on {self.name}:\n{ran.stderr.strip()}")
        return str(ran.stdout).strip()

    def _signal_backends(self, number: int) -> None:
        for process in psutil.process_iter(["cmdline"]):
            if " ".join(process.info["cmdline"] or ()).startswith(f"postgres: {self._cluster}:"):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

    @contextlib.contextmanager
    def _entered(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        """A path to the server's folder, and the options for a process that is to use it.

        Its user may be barred from a folder above, such as root's home. A descriptor that root opened leads past that.
        """
        if not unprivileged():
            yield self._home, {}
            return
        folder = os.open(self._home, os.O_RDONLY)
        try:
            yield Path(f"/proc/self/fd/{folder}"), {"pass_fds": [folder], "cwd": "/", **unprivileged()}
        finally:
            os.close(folder)


def note_needs(project: Path, data_dir: DataDir) -> None:
    """Once a project has asked for an index, the data needs pgvector for good: tables may have an index of its kind."""
    with contextlib.suppress(ProjectError):  # applying the project will report that
        if load_project(project).store.index:
            _pgvector_mark(data_dir).touch()


def _pgvector_mark(data_dir: DataDir) -> Path:
    return data_dir.path / "pgvector"


def _hand_over(path: Path) -> None:
    """Give it to the user that the server runs as."""
    if account := unprivileged():
        os.chown(path, account["user"], account["group"])

"""Finds PostgreSQL and nats-server, and fetches conda-forge's or Debian's build of one that is not installed."""

import contextlib
import fcntl
import functools
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from runstead._local.devstack import StackError

_POSTGRES_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)
_OLDEST_POSTGRES = 14
_FETCH_SECONDS = 600

Say = Callable[[str], None]


@functools.cache
def unprivileged() -> dict[str, Any]:
    """Options for `subprocess` that drop root's privileges, with which PostgreSQL refuses to run."""
    if os.geteuid() != 0:
        return {}
    user = group = 65534
    with contextlib.suppress(KeyError):
        user, group = pwd.getpwnam("postgres")[2:4]
    return {"user": user, "group": group, "extra_groups": []}


def find_postgres(major: int | None, say: Say, *, pgvector: bool = False) -> Path:
    """The folder of `postgres` and `initdb`. Data can be read only by the `major` version that wrote it.

    With `pgvector`, it is that of a build which has the extension, if one can be had.
    """
    wanted = [f"postgresql={major}" if major else "postgresql"]
    if pgvector:
        if found := _installed_or_fetched(major, [*wanted, "pgvector"], "PostgreSQL with pgvector", say):
            return found
        say("pgvector could not be fetched, so the store cannot index or search by meaning; install it, or micromamba")
    if found := _installed_or_fetched(major, wanted, "PostgreSQL", say):
        return found
    needed = f"PostgreSQL {major}, which wrote this data," if major else f"PostgreSQL {_OLDEST_POSTGRES} or later"
    raise _missing(needed, apt=f"postgresql-{major}" if major else "postgresql", brew=f"postgresql@{major or 17}")


def find_nats(say: Say) -> Path:
    def installed() -> str | None:
        return shutil.which("nats-server") or shutil.which("nats-server", path=f"/usr/sbin:{_cache()}")

    if not installed() and shutil.which("apt-get"):
        say(f"nats-server is not installed; fetching Debian's into {_cache()}")
        with contextlib.suppress(OSError), _scratch() as folder:
            # The package lists go to a folder of ours: the system's may be empty, and only root can fill them.
            (folder / "lists" / "partial").mkdir(parents=True)
            apt = ("apt-get", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}")
            _succeeds(*apt, "update")
            _succeeds(*apt, "download", "nats-server", cwd=folder)
            for package in folder.glob("*.deb"):
                _succeeds("dpkg", "-x", package, folder)
            (folder / "usr/sbin/nats-server").replace(_cache() / "nats-server")
    if found := installed():
        return Path(found).absolute()
    raise _missing("nats-server", apt="nats-server", brew="nats-server")


def _installed_or_fetched(major: int | None, packages: list[str], what: str, say: Say) -> Path | None:
    def installed() -> Path | None:
        on_path = [Path(program).resolve().parent for program in [shutil.which("initdb")] if program]
        usual = [folder for pattern in _POSTGRES_FOLDERS for folder in sorted(Path("/").glob(pattern), reverse=True)]
        for folder in (*on_path, *usual, *sorted(_cache().glob("postgresql*/bin"), reverse=True)):
            version = _postgres_version(folder)
            fits = version >= _OLDEST_POSTGRES and major in (None, version)
            if fits and ("pgvector" not in packages or _has_pgvector(folder)):
                return folder
        return None

    if found := installed():
        return found
    for conda in filter(shutil.which, ("micromamba", "mamba", "conda")):
        say(f"{what} is not installed; fetching conda-forge's into {_cache()}")
        prefix = _cache() / "-".join(packages).replace("=", "-")
        with contextlib.suppress(OSError), _cache_to_oneself():
            options = ("-y", "-p", str(prefix), "--override-channels", "-c", "conda-forge")
            if installed() or _succeeds(conda, "create", *options, *packages):
                break
    return installed()


def _has_pgvector(folder: Path) -> bool:
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        shared = subprocess.check_output([folder / "pg_config", "--sharedir"], text=True).strip()
        return Path(shared, "extension", "vector.control").is_file()
    return False


@contextlib.contextmanager
def _cache_to_oneself() -> Iterator[None]:
    """Two stacks that start together would fetch into the same folder."""
    _cache().mkdir(parents=True, exist_ok=True)
    with (_cache() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _cache() -> Path:
    """Root's is outside its home, which PostgreSQL's user cannot enter."""
    if os.geteuid() == 0:
        return Path("/var/cache/runstead")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "runstead"


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    _cache().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_cache()) as folder:
        yield Path(folder)


def _postgres_version(folder: Path) -> int:
    """0 if the user that is to run it cannot."""
    try:
        line = subprocess.check_output([folder / "postgres", "--version"], cwd="/", text=True, **unprivileged())
        return int(line.split()[2][:2])
    except (OSError, ValueError, subprocess.CalledProcessError):
        return 0


def _succeeds(*command: str | Path, cwd: Path | None = None) -> bool:
    try:
        subprocess.run(
            command,
            cwd=cwd,
            umask=0o022,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_FETCH_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def _missing(what: str, *, apt: str, brew: str) -> StackError:
    sudo = "sudo " if os.geteuid() else ""
    on_linux = f"{sudo}apt-get update && {sudo}apt-get install -y {apt}"
    command = f"brew install {brew}" if sys.platform == "darwin" else on_linux
    return StackError(f"{what} is not installed, and could not be fetched. Install it with:\n\n    {command}")

"""Finds PostgreSQL and nats-server, and fetches conda-forge's or Debian's build of one that is not installed."""

import contextlib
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


def find_postgres(major: int | None, say: Say) -> Path:
    """The folder of `postgres` and `initdb`. Data can be read only by the `major` version that wrote it."""

    def installed() -> Path | None:
        on_path = [Path(program).resolve().parent for program in [shutil.which("initdb")] if program]
        usual = [folder for pattern in _POSTGRES_FOLDERS for folder in sorted(Path("/").glob(pattern), reverse=True)]
        for folder in (*on_path, *usual, *_cache().glob("postgresql*/bin")):
            version = _postgres_version(folder)
            if version >= _OLDEST_POSTGRES and major in (None, version):
                return folder
        return None

    if not (found := installed()):
        wanted = f"postgresql={major}" if major else "postgresql"
        for conda in filter(shutil.which, ("micromamba", "mamba", "conda")):
            say(f"PostgreSQL is not installed; fetching conda-forge's into {_cache()}")
            prefix = _cache() / wanted.replace("=", "-")
            if _succeeds(conda, "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", wanted):
                break
        found = installed()
    if found:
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

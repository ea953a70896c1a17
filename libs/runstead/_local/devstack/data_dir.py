"""The folder that holds a stack's data, secrets and logs. Commands find a running stack through it."""

import contextlib
import fcntl
import functools
import json
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from runstead._local.devstack import StackError

DEFAULT_DATA_DIR = Path(".runstead")
DEFAULT_ORG = "dev"
JWT_ISSUER = "runstead-dev"
JWT_AUDIENCE = "runstead"

SECRET_SETTINGS = (
    *("JWT_SECRET", "TICKET_SECRET"),
    *("WORKER_TOKEN", "DISPATCHER_TOKEN", "RUN_API_TOKEN", "APPLY_TOKEN", "GATEWAY_TOKEN"),
)
_PASSWORDS = ("postgres", "run_api", "manifest", "audit", "nats")
_CLEAN_UP_SECONDS = 20


class DataDir:
    def __init__(self, path: Path = DEFAULT_DATA_DIR) -> None:
        self.path = path.absolute()
        self.logs = self.path / "logs"
        self.info_file = self.path / "dev.json"
        self._secrets_file = self.path / "secrets.json"
        self._lock_file = self.path / "lock"

    @functools.cached_property
    def secrets(self) -> dict[str, str]:
        """By setting (`APPLY_TOKEN`), or for a password by role (`postgres`)."""
        return self._read(self._secrets_file, "has never held a dev stack")

    def running(self) -> dict[str, Any]:
        """What `dev.json` says: `gateway_url`, `grpc_address`, `manifest_address`, `audit_address` and more."""
        return self._read(self.info_file, "has no running dev stack")

    def token(self, org_id: str, subject: str, roles: Iterable[str], *, seconds: float = 86_400) -> str:
        import jwt  # it loads `cryptography`, which `--help` should not wait for

        claims = {"org_id": org_id, "sub": subject, "roles": list(roles), "exp": int(time.time() + seconds)}
        return jwt.encode({**claims, "iss": JWT_ISSUER, "aud": JWT_AUDIENCE}, self.secrets["JWT_SECRET"], "HS256")

    def announce(self, info: dict[str, Any]) -> None:
        write_private(self.info_file, json.dumps(info, indent=2) + "\n")

    @contextlib.contextmanager
    def claim(self) -> Iterator[int]:
        """Make the folder if need be, and keep other stacks out. Gives the descriptor that holds the lock."""
        try:
            if not self.path.exists():
                self.path.mkdir(0o700, parents=True, exist_ok=True)
                (self.path / ".gitignore").write_text("*\n")
            self.logs.mkdir(0o700, exist_ok=True)
            lock = os.open(self._lock_file, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StackError(f"cannot keep data in {self.path}: {error.strerror}") from None
        try:
            self._lock(lock)
            self._lock_file.write_text(str(os.getpid()))
            self.info_file.unlink(missing_ok=True)
            self._complete_secrets()
            yield lock
        finally:
            os.close(lock)

    def _complete_secrets(self) -> None:
        """A folder that an earlier release made lacks those that have been added since."""
        kept = self._read(self._secrets_file, "") if self._secrets_file.exists() else {}
        fresh = {name: secrets.token_hex(24) for name in (*SECRET_SETTINGS, *_PASSWORDS) if name not in kept}
        if fresh:
            write_private(self._secrets_file, json.dumps(kept | fresh, indent=2) + "\n")

    def _lock(self, descriptor: int) -> None:
        """The lock outlives a killed owner for as long as its warden needs to end what it left."""
        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        while True:
            with contextlib.suppress(BlockingIOError):
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            owner = self._lock_file.read_text()
            if _is_alive(owner) or time.monotonic() > deadline:
                raise StackError(
                    f"a dev stack (pid {owner}) is already running on {self.path}; stop it, or pass another --data-dir"
                )
            time.sleep(0.1)

    def _read(self, file: Path, if_missing: str) -> dict[str, Any]:
        try:
            return dict(json.loads(file.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            raise StackError(f"{self.path} {if_missing}; start `runstead dev`, or pass its --data-dir") from None
        except (OSError, ValueError, TypeError) as error:
            raise StackError(f"cannot read {file}: {error}") from None


def write_private(file: Path, text: str) -> None:
    """Replace the file in one step, with one that only its owner can read."""
    draft = file.with_name(f"{file.name}.new")
    draft.touch(0o600)
    with draft.open("w", encoding="utf-8") as stream:
        stream.write(text)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)


def _is_alive(pid: str) -> bool:
    import psutil

    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except (ValueError, psutil.NoSuchProcess):
        return False

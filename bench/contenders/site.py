"""A temporary folder with the processes and connections of one contender, all gone on exit."""

import asyncio
import os
import shutil
import socket
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, TypeAlias

import asyncpg

from bench.checks import Invalid, require, until
from bench.contenders.environments import VARIABLES

Database: TypeAlias = "asyncpg.Connection[asyncpg.Record]"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Site(AsyncExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(prefix="runstead-bench-"))
        self.callback(shutil.rmtree, self.folder)
        self._log = self.enter_context((self.folder / "output.log").open("ab"))

    async def spawn(self, *command: str | Path, piped: bool = False, **settings: str) -> asyncio.subprocess.Process:
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=self.folder,
            env={**os.environ, **VARIABLES, **settings},
            stdin=asyncio.subprocess.PIPE if piped else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE if piped else self._log,
            stderr=self._log,
            limit=2**26,
        )
        self.push_async_callback(_stop, process)
        return process

    async def await_start(self, process: asyncio.subprocess.Process, ready: Callable[[], Awaitable[Any]]) -> None:
        async def started() -> bool:
            require(process.returncode is None, "it ended")
            with suppress(OSError):
                return bool(await ready())
            return False

        try:
            await until("it", started, every=0.1)
        except Invalid as error:
            raise Invalid(f"a process did not start ({error}):\n{self.last_output()}") from None

    async def connect(self, url: str) -> Database:
        connection = await asyncpg.connect(url)
        self.push_async_callback(connection.close)
        return connection

    def last_output(self) -> str:
        return Path(self._log.name).read_text(errors="replace")[-3000:]

    def keep_logs(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for log in (*self.folder.glob("*.log"), *self.folder.glob("data/logs/*.log")):
            shutil.copy(log, folder)
        return folder


async def _stop(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.terminate()
        try:
            await asyncio.wait_for(process.wait(), 90)
        except TimeoutError:
            process.kill()
            await process.wait()

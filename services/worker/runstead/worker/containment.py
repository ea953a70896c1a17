"""Keeps what one run's code does to the process from reaching its neighbours."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# Sync nodes and tools each hold a thread while they wait, perhaps for work that needs one too.
_THREADS_PER_RUN = 16


class ProcessExit(Exception):
    """Users' code tried to end the process."""


def contain(loop: asyncio.AbstractEventLoop, concurrency: int) -> None:
    loop.set_task_factory(_make_task)
    loop.set_default_executor(_Threads(max(concurrency * _THREADS_PER_RUN, 1024), "run"))


def _make_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    task = asyncio.Task(_without_exit(work), loop=loop, **options)
    # A task that is cancelled before it starts never awaits `work`, which would be warned of.
    task.add_done_callback(lambda _: work.close())
    return task


async def _without_exit(work: Coroutine[Any, Any, Any]) -> Any:
    """asyncio stops the whole loop when a task raises one of these."""
    try:
        return await work
    except (SystemExit, KeyboardInterrupt) as error:
        raise ProcessExit(f"the agent's code raised {error!r}") from error


class _Threads(ThreadPoolExecutor):
    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """A thread that is still busy after the drain belongs to a run that has been handed over."""
        super().shutdown(wait=False, cancel_futures=True)

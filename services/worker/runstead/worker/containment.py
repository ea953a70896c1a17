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
    guarded = _without_exit(work)
    guarded.send(None)  # into its `try`, so that it closes `work` even if the task is cancelled before it starts
    return asyncio.Task(guarded, loop=loop, **options)


async def _without_exit(work: Coroutine[Any, Any, Any]) -> Any:
    """asyncio stops the whole loop when a task raises one of these."""
    try:
        await asyncio.sleep(0)
        return await work
    except (SystemExit, KeyboardInterrupt) as error:
        raise ProcessExit(f"the agent's code raised {error!r}") from error
    finally:
        work.close()


class _Threads(ThreadPoolExecutor):
    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """A thread that is still busy after the drain belongs to a run that has been handed over."""
        super().shutdown(wait=False, cancel_futures=True)

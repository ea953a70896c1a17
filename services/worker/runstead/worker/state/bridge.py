"""Lets sync nodes, which run in threads, use the worker's event loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


class Bridge:
    """Create it on the loop."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()

    def run(self, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        if threading.get_ident() == self._loop_thread:
            raise RuntimeError(
                "a sync call to a graph or the store from async code would block the worker for ever: "
                "await its async form (ainvoke, aget, aput, asearch), or make the node a plain function"
            )
        return asyncio.run_coroutine_threadsafe(work(), self.loop).result()

"""What one attempt has learnt about its checkpoints: which exist, which cannot, and which must get no successor."""

import asyncio
from typing import Any

from langchain_core.runnables import RunnableConfig

_TASK_ID = "__pregel_task_id"

# A checkpoint is on its way to the journal before its tasks start, unless its graph saves only on exit.
_PATIENCE_SECONDS = 5


def _ancestry(config: RunnableConfig) -> dict[str, str]:
    """For each graph around a task, outermost first: its namespace, and the checkpoint at which it stands."""
    ancestry: dict[str, str] = config["configurable"].get("checkpoint_map") or {}
    return ancestry


class Lineage:
    def __init__(self, loop: asyncio.AbstractEventLoop, *, has_history: bool) -> None:
        self._loop = loop
        self._has_history = has_history
        self._opened_by: dict[str, Any] = {}
        self._loaded: set[str] = set()
        self._saved: set[str] = set()
        self._written_namespaces: set[str] = set()
        self._waiters: set[asyncio.Event] = set()
        self._held: set[Any] = set()

    def note_opened(self, namespace: str, config: RunnableConfig) -> None:
        self._opened_by[namespace] = config["configurable"].get(_TASK_ID)

    def note_loaded(self, checkpoint_id: str) -> None:
        self._loaded.add(checkpoint_id)

    def note_saved(self, namespace: str, checkpoint_id: str) -> None:
        self._written_namespaces.add(namespace)
        self._saved.add(checkpoint_id)
        for waiter in self._waiters.copy():
            self._loop.call_soon_threadsafe(waiter.set)

    def is_empty(self, namespace: str | None, config: RunnableConfig) -> bool:
        """Whether reading would surely find nothing."""
        if namespace is None or namespace in self._written_namespaces:
            return False
        if not self._has_history:
            return True
        # A namespace with a task's id in it is no older than the checkpoint that the id was derived from.
        parents = list(_ancestry(config).values())
        return ":" in namespace and bool(parents) and parents[-1] in self._saved

    async def wait_stored(self, config: RunnableConfig) -> bool:
        self._waiters.add(saved := asyncio.Event())
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                # A task of the functional API has a namespace that nobody opens, but stands on its caller's checkpoint.
                for namespace, checkpoint_id in _ancestry(config).items():
                    while checkpoint_id not in self._saved and checkpoint_id not in self._loaded:
                        if namespace not in self._opened_by:
                            return False
                        await saved.wait()
                        saved.clear()
        except TimeoutError:
            return False
        finally:
            self._waiters.remove(saved)
        return True

    def hold(self, config: RunnableConfig) -> None:
        ancestry = _ancestry(config)
        path = config["configurable"].get("checkpoint_ns", "")
        self._held.update(ancestry.values(), (part.partition(":")[2] for part in path.split("|")))
        # The path lacks the tasks around a subgraph that keeps its own history.
        self._held.update(self._opened_by.get(namespace) for namespace in ancestry)

    def is_held(self, task_or_checkpoint_id: str) -> bool:
        return bool(task_or_checkpoint_id) and task_or_checkpoint_id in self._held

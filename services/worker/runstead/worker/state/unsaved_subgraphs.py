"""Works around a fault in LangGraph 1.3.

A subgraph with `checkpointer=False` inherits `durability="sync"`. After its first step it waits for a save that it
never started, and raises `AttributeError`. Remove this module when LangGraph no longer does.
"""

from collections.abc import Generator

from langgraph.pregel._loop import PregelLoop


class _NothingToWaitFor:
    """Stands in for a finished future, in sync and async loops alike."""

    def result(self) -> None:
        return None

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


def allow_unsaved_subgraphs() -> None:
    PregelLoop._put_checkpoint_fut = _NothingToWaitFor()  # type: ignore[assignment]

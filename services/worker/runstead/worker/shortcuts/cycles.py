"""With a checkpointer, LangGraph's loop refers to itself, so a finished run's state waits for the garbage collector."""

from typing import Any

from langgraph.pregel._loop import AsyncPregelLoop


def free_finished_loops() -> None:
    leave = AsyncPregelLoop.__aexit__

    async def leave_and_let_go(loop: AsyncPregelLoop, *failure: Any) -> bool | None:
        is_handled = await leave(loop, *failure)
        loop._checkpointer_put_after_previous = None  # its last save is over
        return is_handled

    AsyncPregelLoop.__aexit__ = leave_and_let_go  # type: ignore[method-assign, assignment]

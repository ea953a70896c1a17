"""What a run's creator is told when its graph raises."""

from collections.abc import Iterable

from langgraph.errors import GraphRecursionError

from runstead.worker.sanitize import describe
from runstead.worker.stops import Fail

# This much text in common with a system prompt counts as quoting it.
_QUOTE_CHARS = 20


def failure_of(error: BaseException, system_prompts: Iterable[str]) -> Fail:
    if isinstance(error, GraphRecursionError):
        return Fail("max_steps_exceeded", "the graph or a subgraph reached its recursion_limit")
    message = describe(error)
    if any(_quotes(message, prompt) for prompt in system_prompts if prompt):
        message = f"{type(error).__name__} (its text quotes the system prompt, so only the worker's log has it)"
    return Fail("agent_error", message)


def _quotes(message: str, prompt: str) -> bool:
    size = min(_QUOTE_CHARS, len(prompt))
    return any(message[start : start + size] in prompt for start in range(len(message) - size + 1))

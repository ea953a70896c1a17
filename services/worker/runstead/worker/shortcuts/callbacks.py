"""LangChain's callbacks are made for any number of handlers, sync or async. Most runs have only the recorder."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from langchain_core.callbacks import manager
from langchain_core.runnables import config

from runstead.worker.recording import Recorder


def call_recorder_directly() -> None:
    _skip_dispatch()
    _skip_shield(manager.AsyncCallbackManagerForChainRun, "on_chain_end")
    _skip_shield(manager.AsyncCallbackManagerForLLMRun, "on_llm_end")
    _merge_plain_metadata()


def _is_recorder_alone(handlers: Sequence[object]) -> bool:
    return len(handlers) == 1 and type(handlers[0]) is Recorder


def _skip_dispatch() -> None:
    dispatch = manager.ahandle_event

    async def handle(handlers: list[Any], event: str, ignored_if: str | None, /, *args: Any, **details: Any) -> None:
        if _is_recorder_alone(handlers):
            getattr(handlers[0], event)(*args, **details)
        else:
            await dispatch(handlers, event, ignored_if, *args, **details)

    manager.ahandle_event = handle  # type: ignore[assignment]


def _skip_shield(kind: type, event: str) -> None:
    """The shield is a task for each event. The recorder never suspends, so no cancellation can cut it short."""
    shielded: Any = getattr(kind, event)

    async def report(run: manager.BaseRunManager, *args: Any, **details: Any) -> None:
        send: Callable[..., Awaitable[None]] = shielded.__wrapped__ if _is_recorder_alone(run.handlers) else shielded
        await send(run, *args, **details)

    setattr(kind, event, report)


def _merge_plain_metadata() -> None:
    """Only `lc_versions` is merged in depth, and only a model's own call has it."""
    merge = config._merge_metadata_dicts

    def merged(base: Mapping[str, Any], incoming: Mapping[str, Any]) -> dict[str, Any]:
        both = {**base, **incoming}
        return merge(base, incoming) if "lc_versions" in both else both

    config._merge_metadata_dicts = merged

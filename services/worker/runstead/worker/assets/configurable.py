"""Code that is older than LangGraph's `context` looks for its keys in `config["configurable"]`."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig

# These steer LangGraph or name an identity, and a run's context is whatever its creator sent.
_RESERVED = ("_", "checkpoint", "langgraph", "thread_id", "run_id", "task_id")


def with_context(config: RunnableConfig, context: Mapping[str, Any] | None) -> RunnableConfig:
    """What the config already sets stays as it is."""
    offered = {key: value for key, value in (context or {}).items() if not key.startswith(_RESERVED)}
    return {**config, "configurable": {**offered, **config.get("configurable", {})}}

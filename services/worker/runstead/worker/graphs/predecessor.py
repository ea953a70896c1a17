"""Makes a thread fit for its next run, whatever the last one left behind. That run's tasks are never resumed.

A run that failed or was cancelled stops in the middle of a step. One more checkpoint closes that step: it has the
newest state that the graph can work with, a result for each open tool call, and nothing left to trigger a node.
"""

import contextlib
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import CheckpointMetadata, CheckpointTuple, empty_checkpoint
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot
from pydantic import BaseModel, ValidationError

from runstead.worker.graphs.checkpointer import Checkpointer
from runstead.worker.graphs.factories import Graph
from runstead.worker.graphs.open_calls import OpenCalls, answered_in, calls_of
from runstead.worker.graphs.private.pregel import is_trigger
from runstead.worker.graphs.turn import as_list, as_messages

# Channels that a checkpoint can give their value just as a node reads it.
_PLAIN_CHANNELS = (LastValue, BinaryOperatorAggregate, DeltaChannel)


class Predecessor:
    """The thread as its last run left it. `next_input` may itself hold results for the calls that are open."""

    def __init__(self, graph: Graph, checkpointer: Checkpointer, calls: OpenCalls, next_input: Any) -> None:
        self._graph = graph
        self._checkpointer = checkpointer
        self._calls = calls
        self._next_input = next_input if isinstance(next_input, dict) else {}

    async def close(self, thread: RunnableConfig, state: StateSnapshot | None) -> None:
        """`state` is None if LangGraph cannot put it together, as when two nodes have written one key."""
        if state is None or state.tasks:
            await self._close_unfinished(await self._read(thread), state)
            return
        # A graph may end with a call, for its caller to make. The caller has now moved on without making it.
        history = self._values_of(state).get("messages")
        if history and not isinstance(self._graph.channels["messages"], LastValue):
            closed = await self._calls.close_last(history, self._answered_next("messages"))
            if closed is not history:
                await self._save(await self._read(thread), self._values_of(state) | {"messages": closed})

    async def _close_unfinished(self, head: CheckpointTuple, state: StateSnapshot | None) -> None:
        base, values = await self._newest_usable(head, state)
        for child in await self._checkpointer.newest_of_subgraphs(since=head.checkpoint["id"]):
            namespace = child.config["configurable"]["checkpoint_ns"]
            for key in values if base is head else ():
                if self._passes_up(namespace, key):
                    values[key] = _with_calls_of(values[key], child.checkpoint["channel_values"].get(key))
            if ":" not in namespace:  # no task's id is in it, so the next run's subgraph goes on from there
                await self._save(child, await self._with_results(child.checkpoint["channel_values"]), is_whole=False)
        await self._save(base, await self._with_results(values), is_whole=bool(values))

    async def _newest_usable(
        self, head: CheckpointTuple, state: StateSnapshot | None
    ) -> tuple[CheckpointTuple, dict[str, Any]]:
        """With what the last step's finished nodes wrote; else without; else at an earlier step of the same run."""
        if state is not None and self._is_usable(state):
            return head, self._values_of(state)
        saved = head
        while True:
            with contextlib.suppress(Exception):  # whatever the graph's reducers and validators raise
                if self._is_usable(earlier := await self._graph.aget_state(saved.config)):
                    return saved, self._values_of(earlier)
            if saved.metadata.get("source") != "loop" or saved.parent_config is None:
                return head, {}  # the fault is older than the run, so going back would only lose its work
            saved = await self._read(saved.parent_config)

    def _is_usable(self, state: StateSnapshot) -> bool:
        """LangGraph stores a value unchecked. A schema validates it each time that a node reads it, or a model does."""
        if any(_has_malformed_message(key, value) for key, value in self._values_of(state).items()):
            return False
        schema = self._graph.builder.state_schema if isinstance(self._graph, CompiledStateGraph) else None
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            try:
                schema(**{key: value for key, value in state.values.items() if key in schema.model_fields})
            except ValidationError as error:  # the next input may bring a field that is missing
                return all(one["type"] == "missing" and len(one["loc"]) == 1 for one in error.errors())
        return True

    def _values_of(self, state: StateSnapshot) -> dict[str, Any]:
        if not (isinstance(self._graph, CompiledStateGraph) and isinstance(state.values, dict)):
            return {}
        channels = self._graph.channels
        return {key: value for key, value in state.values.items() if isinstance(channels.get(key), _PLAIN_CHANNELS)}

    def _passes_up(self, namespace: str, key: str) -> bool:
        """Whether that subgraph, had it finished, would have written this key of the run's own graph."""
        graph: Any = self._graph
        for part in namespace.split("|"):
            graph = getattr(graph.nodes.get(part.partition(":")[0]), "bound", None)
            if not (isinstance(graph, Pregel) and key in as_list(graph.output_channels)):
                return False
        return True

    async def _with_results(self, values: dict[str, Any]) -> dict[str, Any]:
        return {key: await self._calls.close_all(value, self._answered_next(key)) for key, value in values.items()}

    def _answered_next(self, key: str) -> set[str]:
        graph = self._graph
        is_input = isinstance(graph, CompiledStateGraph) and key in graph.builder.schemas[graph.builder.input_schema]
        return answered_in(as_list(self._next_input.get(key))) if is_input else set()

    async def _read(self, config: RunnableConfig) -> CheckpointTuple:
        saved = await self._checkpointer.aget_tuple(config)
        assert saved is not None
        return saved

    async def _save(self, base: CheckpointTuple, changed: dict[str, Any], *, is_whole: bool = True) -> None:
        """The new checkpoint must not bear the next run's id, as that run's input is still to come.

        A `DeltaChannel` without a value is rebuilt from the writes on a checkpoint's ancestors. So unless `changed` is
        the whole state, the new one goes beside `base`, whose writes are those of the unfinished step.
        """
        beside = base.parent_config or {"configurable": {**base.config["configurable"], "checkpoint_id": None}}
        checkpoint, old = empty_checkpoint(), base.checkpoint
        values = {key: value for key, value in (old["channel_values"] | changed).items() if not is_trigger(key)}
        unversioned = dict.fromkeys(values, 1)
        checkpoint["v"], checkpoint["versions_seen"] = old["v"], old["versions_seen"]
        checkpoint["channel_values"], checkpoint["channel_versions"] = values, unversioned | old["channel_versions"]
        metadata = CheckpointMetadata(source="update", step=base.metadata["step"] + 1, parents={})
        await self._checkpointer.aput(base.config if is_whole else beside, checkpoint, metadata, {})


def _has_malformed_message(key: str, value: Any) -> bool:
    if not (isinstance(value, list) and (key == "messages" or any(isinstance(one, BaseMessage) for one in value))):
        return False
    return as_messages([one for one in value if isinstance(one, dict | list | tuple)]) is None


def _with_calls_of(history: Any, subgraph_history: Any) -> Any:
    """Add a subgraph's new messages if they call tools, so that the model learns what has been done."""
    if as_messages(history) is None or not as_messages(subgraph_history):
        return history
    ids = {message.id for message in history if isinstance(message, BaseMessage) and message.id}
    new = [one for one in subgraph_history if getattr(one, "id", None) not in ids and one not in history]
    return [*history, *new] if any(map(calls_of, new)) else history

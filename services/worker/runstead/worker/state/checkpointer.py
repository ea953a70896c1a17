"""LangGraph's checkpointer for one attempt. It writes to the journal, and sees no thread but the leased one."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.serde.types import ERROR, RESUME
from langgraph.constants import START
from langgraph.pregel import Pregel

from runstead.internal.v1.checkpoint_pb2 import SavedCheckpoint, SavedWrite
from runstead.internal.v1.commit_pb2 import Fact, ForgetThread
from runstead.internal.v1.lease_pb2 import Lease
from runstead.worker.journal import Journal
from runstead.worker.link import Link
from runstead.worker.state.bodies import INPUT_TASK, checkpoint_body, write_bodies
from runstead.worker.state.bridge import Bridge
from runstead.worker.state.classes import Classes
from runstead.worker.state.contents import Contents
from runstead.worker.state.history import PAGE_SIZE, History, address
from runstead.worker.state.lineage import Lineage
from runstead.worker.state.next_step import NextStep, foresee
from runstead.worker.state.sharing import SharingPacker
from runstead.worker.state.unsaved_subgraphs import allow_unsaved_subgraphs
from runstead.worker.stops import Pause

allow_unsaved_subgraphs()


def _namespace(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns") or "")


def _checkpoint_id(config: RunnableConfig | None) -> str:
    return str(config["configurable"].get("checkpoint_id") or "") if config else ""


class Checkpointer(BaseCheckpointSaver[int]):
    def __init__(
        self,
        journal: Journal,
        link: Link,
        contents: Contents,
        lease: Lease,
        graph: Pregel[Any, Any, Any, Any] | None,
        *,
        declared: bool = False,
    ) -> None:
        super().__init__()
        self._journal = journal
        self._contents = contents
        self._thread_id = lease.thread_id
        self._graph = graph
        self._declared = declared
        self._next_step: NextStep | None = None
        self._reads_old_writes = graph is None or any(isinstance(one, DeltaChannel) for one in graph.channels.values())
        self._bridge = Bridge()
        self._lineage = Lineage(self._bridge.loop, has_history=lease.has_history)
        self._history = History(link, contents, lease, Classes(graph))
        self._has_written = False
        self._inputs: set[str] = set()
        self._packed: dict[tuple[str, str], tuple[Any, bytes]] = {}

    async def wait_stored(self, config: RunnableConfig) -> bool:
        """Wait until the journal has the checkpoints that a task stands on. False: one of its graphs saves none."""
        return await self._lineage.wait_stored(config)

    def hold(self, config: RunnableConfig) -> None:
        """A task is about to pause. Should its code catch that, what it then returns is not saved."""
        self._lineage.hold(config)

    def is_lone_call(self, tool: str, tool_call_id: str | None) -> bool:
        """Whether that call is all that the present step does, so that a checkpoint follows its result at once."""
        return self._next_step is not None and self._next_step.lone_call == (tool, tool_call_id)

    def with_allowlist(self, extra_allowlist: object) -> "Checkpointer":
        """LangGraph would go on with a copy, for the sake of a serialiser that is not used."""
        return self

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        saved = self._save(config, checkpoint, metadata, new_versions)
        self._next_step = None
        if self._graph is not None and not _namespace(config) and metadata.get("source") in ("input", "loop"):
            self._next_step = foresee(self._graph, checkpoint, declared=self._declared)
        if self._must_wait(config, checkpoint, metadata):
            await self._journal.commit()
        return saved

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return self._bridge.run(lambda: self.aput(config, checkpoint, metadata, new_versions))

    def _save(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, changed: ChannelVersions
    ) -> RunnableConfig:
        namespace, parent_id = _namespace(config), _checkpoint_id(config)
        if self._lineage.is_held(parent_id):
            raise Pause  # the graph's code has caught a pause and gone on
        # Other savers copy every scalar of the config into the metadata, and with them any secret.
        run_id = config.get("metadata", {}).get("run_id")
        kept = {"run_id": run_id, **metadata} if run_id else dict(metadata)
        with self._contents.one_save():
            body = checkpoint_body(checkpoint, kept, self._pack_channels(namespace, checkpoint, changed))
            self._contents.charge(len(body))
        saved = SavedCheckpoint(namespace=namespace, checkpoint_id=checkpoint["id"], parent_id=parent_id, body=body)
        self._add(Fact(checkpoint=saved))
        if parent_id and not namespace and metadata.get("source") == "loop" and not self._reads_old_writes:
            self._journal.withdraw(lambda fact: fact.write.checkpoint_id == parent_id)  # this checkpoint has them
        self._lineage.note_saved(namespace, checkpoint["id"])
        return address(self._thread_id, namespace, checkpoint["id"])

    def _pack_channels(self, namespace: str, checkpoint: Checkpoint, changed: ChannelVersions) -> dict[str, bytes]:
        packer, values = SharingPacker(self._contents), {}
        for channel, value in checkpoint["channel_values"].items():
            earlier = self._packed.pop((namespace, channel), None)
            unchanged = earlier is not None and earlier[0] is value and channel not in changed
            values[channel] = earlier[1] if earlier and unchanged else packer.pack(value)
            # Messages get changed in place, so a channel with some is always looked at again.
            if unchanged or not packer.met_message:
                self._packed[namespace, channel] = (value, values[channel])
        return values

    def _must_wait(self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata) -> bool:
        """Whether a node's work is at stake, with another node to come. The rest goes out with the next commit."""
        if metadata.get("source") == "input":
            self._inputs.add(checkpoint["id"])
            return False
        if _checkpoint_id(config) in self._inputs and START in checkpoint["versions_seen"]:
            return False
        return self._next_step is None or self._next_step.most_tasks > 0

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self.put_writes(config, writes, task_id, task_path)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        if self._is_whole_step(config, writes, task_path):
            return  # the step's checkpoint will have them, and without that the step is made again
        if self._lineage.is_held(task_id):
            writes = [write for write in writes if write[0] in WRITES_IDX_MAP]
        if task_id != INPUT_TASK and all(channel in (RESUME, ERROR) for channel, _ in writes):
            # The task's question stays open and its answer is sent again. Kept too, it would answer the next question.
            writes = [write for write in writes if write[0] != RESUME]
        namespace, checkpoint_id = _namespace(config), _checkpoint_id(config)
        packer = SharingPacker(self._contents)
        with self._contents.one_save():
            packed = [(channel, packer.pack(value)) for channel, value in writes]
            for index, body in write_bodies(task_id, task_path, packed):
                self._contents.charge(len(body))
                write = SavedWrite(
                    namespace=namespace, checkpoint_id=checkpoint_id, task_id=task_id, index=index, body=body
                )
                self._add(Fact(write=write))

    def _is_whole_step(self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_path: str) -> bool:
        """Whether these are the results of a step's only task."""
        step = self._next_step
        if step is None or step.after != _checkpoint_id(config) or self._reads_old_writes:
            return False
        is_called_by_a_task = task_path.count("~") != 1  # its path then holds its caller's
        is_unfinished = any(channel in WRITES_IDX_MAP for channel, _ in writes)
        return step.most_tasks == 1 and not is_called_by_a_task and not is_unfinished

    async def adelete_thread(self, thread_id: str) -> None:
        if thread_id != self._thread_id:
            raise ValueError("a run can delete no thread but its own")
        self._add(Fact(forget_thread=ForgetThread()))
        await self._journal.commit()

    def delete_thread(self, thread_id: str) -> None:
        self._bridge.run(lambda: self.adelete_thread(thread_id))

    def _add(self, fact: Fact) -> None:
        self._has_written = True
        self._journal.add(fact)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        self._lineage.note_opened(_namespace(config), config)
        saved = await self._find(config)
        if saved is None:
            return None
        self._lineage.note_loaded(saved.checkpoint_id)
        return await self._history.restore(self._thread_id, saved)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._bridge.run(lambda: self.aget_tuple(config))

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        config = config or {"configurable": {}}
        namespace = config["configurable"].get("checkpoint_ns")
        if limit == 0 or not await self._may_find(namespace, config):
            return
        count, page_size = 0, PAGE_SIZE if filter else min(limit or PAGE_SIZE, PAGE_SIZE)
        only, older_than = _checkpoint_id(config), _checkpoint_id(before)
        async for saved in self._history.scan(namespace, only=only, before=older_than, page_size=page_size):
            found = await self._history.restore(self._thread_id, saved)
            if all(found.metadata.get(key) == value for key, value in (filter or {}).items()):
                self._lineage.note_loaded(saved.checkpoint_id)
                yield found
                if (count := count + 1) == limit:
                    return

    def list(self, config: RunnableConfig | None, **criteria: Any) -> Iterator[CheckpointTuple]:
        found = self.alist(config, **criteria)

        async def advance() -> CheckpointTuple | None:
            return await anext(found, None)

        while one := self._bridge.run(advance):
            yield one

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        if target := await self._find(config):
            return await self._history.deltas(target, channels)
        return {channel: {"writes": []} for channel in channels}

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return self._bridge.run(lambda: self.aget_delta_channel_history(config=config, channels=channels))

    async def _find(self, config: RunnableConfig) -> SavedCheckpoint | None:
        if not await self._may_find(_namespace(config), config):
            return None
        return await anext(self._history.scan(_namespace(config), only=_checkpoint_id(config), page_size=1), None)

    async def _may_find(self, namespace: str | None, config: RunnableConfig) -> bool:
        """Whether a read is worth making. If so, it will see this attempt's own writes."""
        if self._lineage.is_empty(namespace, config):
            return False
        if self._has_written:
            await self._journal.commit()
        return True

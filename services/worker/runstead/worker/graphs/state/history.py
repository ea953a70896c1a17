"""Reads a thread's checkpoints from run-api."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory

from runstead.internal.v1.checkpoint_pb2 import ListCheckpointsRequest, SavedCheckpoint
from runstead.internal.v1.lease_pb2 import Lease
from runstead.worker.graphs.state.bodies import OpenedWrite, open_checkpoint, open_writes
from runstead.worker.graphs.state.classes import Classes
from runstead.worker.graphs.state.contents import Contents
from runstead.worker.graphs.state.values import unpack
from runstead.worker.runtime.run_api import RunApi

PAGE_SIZE = 100


def address(thread_id: str, namespace: str, checkpoint_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}


class History:
    def __init__(self, run_api: RunApi, contents: Contents, lease: Lease, classes: Classes) -> None:
        self._run_api = run_api
        self._contents = contents
        self._fence = lease.fence
        self._classes = classes

    async def scan(
        self, namespace: str | None, *, only: str = "", before: str = "", page_size: int = PAGE_SIZE
    ) -> AsyncIterator[SavedCheckpoint]:
        """Newest first."""
        method = self._run_api.checkpoints.ListCheckpoints
        request = ListCheckpointsRequest(
            fence=self._fence, namespace=namespace, checkpoint_id=only, before=before, limit=page_size
        )
        while page := (await self._run_api.call(method, request)).checkpoints:
            for saved in page:
                yield saved
            if only:
                return
            request.before = page[-1].checkpoint_id

    def metadata_of(self, saved: SavedCheckpoint) -> dict[str, Any]:
        metadata: dict[str, Any] = unpack(open_checkpoint(saved).header, self._classes)[0]
        return metadata

    async def restore(self, thread_id: str, saved: SavedCheckpoint) -> CheckpointTuple:
        header, packed = open_checkpoint(saved)
        writes = open_writes(saved.writes)
        everything = [header, *packed.values(), *(write.value for write in writes)]
        loaded = iter(await self._contents.load(everything, self._classes))
        metadata, checkpoint = next(loaded)
        checkpoint.update(id=saved.checkpoint_id, channel_values={channel: next(loaded) for channel in packed})
        return CheckpointTuple(
            address(thread_id, saved.namespace, saved.checkpoint_id),
            checkpoint,
            metadata,
            address(thread_id, saved.namespace, saved.parent_id) if saved.parent_id else None,
            [(write.task_id, write.channel, next(loaded)) for write in writes],
        )

    async def deltas(self, target: SavedCheckpoint, channels: Sequence[str]) -> dict[str, DeltaChannelHistory]:
        """For each channel, its value in the nearest ancestor that has one, and the writes since."""
        seeds: dict[str, bytes] = {}
        newest_first: list[OpenedWrite] = []
        remaining, parent_id = set(channels), target.parent_id
        async for saved in self.scan(target.namespace, before=target.checkpoint_id):
            if saved.checkpoint_id == parent_id:
                newest_first += (write for write in reversed(open_writes(saved.writes)) if write.channel in remaining)
                seeds |= {name: value for name, value in open_checkpoint(saved).values.items() if name in remaining}
                remaining, parent_id = remaining - seeds.keys(), saved.parent_id
            if not remaining or not parent_id:
                break

        writes = newest_first[::-1]
        loaded = iter(await self._contents.load([*seeds.values(), *(write.value for write in writes)], self._classes))
        histories = {channel: DeltaChannelHistory(writes=[]) for channel in channels}
        for channel in seeds:
            histories[channel]["seed"] = next(loaded)
        for write in writes:
            histories[write.channel]["writes"].append((write.task_id, write.channel, next(loaded)))
        return histories

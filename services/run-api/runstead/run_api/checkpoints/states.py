"""A thread's checkpoints as states for callers: their values, their tasks, and what became of those."""

import json
import uuid
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, field
from typing import Any

from runstead.internal.postgres import Query, QueryVariants, Row, Transaction
from runstead.internal.state.sealing import (
    STOPPED_VALUES,
    NextTask,
    OpenedCheckpoint,
    Snapshot,
    unseal,
    unseal_snapshot,
)
from runstead.internal.state.showing import to_text
from runstead.internal.state.tags import is_ledger_pause
from runstead.internal.v1.segment_pb2 import SegmentPlan
from runstead.run_api.checkpoints.showing import ThreadContents
from runstead.v1.graph_pb2 import DURABILITY_EXIT, CheckpointRef, Interrupt, Task, ThreadState

_FILTERS = {
    "checkpoint_id": "AND checkpoint_id = :checkpoint_id",
    "before": "AND checkpoint_id < :before",
    "until_run": "AND run_id <= :until_run",
}
_PAGE = QueryVariants(
    lambda filters: (
        f"""
        SELECT saved.*, run.agent, segment.plan, coalesce(segment.segment_id, saved.run_id) AS segment_id,
               coalesce(segment.metadata, run.metadata) AS metadata
        FROM (
            SELECT * FROM checkpoints WHERE org_id = :org_id AND thread_key = :thread_key AND namespace = :namespace
            {" ".join(_FILTERS[name] for name in filters)} ORDER BY checkpoint_id DESC LIMIT :limit
        ) AS saved
        CROSS JOIN LATERAL (
            SELECT agent, metadata FROM agent_runs WHERE (org_id, run_id) = (saved.org_id, saved.run_id) LIMIT 1
        ) AS run
        LEFT JOIN LATERAL (
            SELECT segment_id, plan, metadata FROM run_segments
            WHERE (org_id, run_id) = (saved.org_id, saved.run_id) AND earlier_attempts < saved.attempt
            ORDER BY after_sequence DESC LIMIT 1
        ) AS segment ON true
        ORDER BY checkpoint_id DESC
        """
    ),
    _FILTERS,
)
_WRITES = Query("""
    SELECT task_id, body FROM checkpoint_writes
    WHERE org_id = :org_id AND thread_key = :thread_key AND namespace = :namespace AND checkpoint_id = :checkpoint_id
    ORDER BY task_id, index
""")
_PAGE_SIZE = 100
_COMMAND_TASK = str(uuid.UUID(int=0))

# LangGraph's names, as they are stored.
_INTERRUPT, _ERROR, _RETURN, _SENDS, _START = "__interrupt__", "__error__", "__return__", "__pregel_tasks", "__start__"
_NO_RESULTS = (_INTERRUPT, _ERROR, "__resume__", "__error_source_node__")
_TRIGGER = "branch:to:"


@dataclass
class _Writes:
    """What one task has written."""

    path: str = ""
    values: dict[str, bytes] = field(default_factory=dict)


class States:
    """Those of one thread, within a transaction. Reading contents past `max_bytes` raises `StateTooLarge`."""

    def __init__(self, transaction: Transaction, thread: Row, max_bytes: int | None = None) -> None:
        self._transaction = transaction
        self._thread = {name: thread[name] for name in ("org_id", "thread_key")}
        self._contents = ThreadContents(**self._thread, max_bytes=max_bytes)

    async def one(self, namespace: str = "", checkpoint_id: str = "", until_run: str = "") -> ThreadState | None:
        """Without a checkpoint's id: the newest state, with what the finished tasks of its step have written."""
        rows = await self._page(namespace, 1, checkpoint_id=checkpoint_id, until_run=until_run)
        return await self.show(rows[0], is_current=not checkpoint_id) if rows else None

    async def subgraphs(self, state: ThreadState) -> list[ThreadState]:
        found = []
        for task in state.tasks:
            if task.namespace and (inner := await self.one(task.namespace)):
                found += [inner, *await self.subgraphs(inner)]
        return found

    async def history(self, namespace: str, first_page: int, **filters: str) -> AsyncGenerator[Row]:
        """Newest first. Of an attempt with the durability `exit`, only the last checkpoint."""
        newer, size = None, min(first_page, _PAGE_SIZE)
        while rows := await self._page(namespace, size, **filters):
            for row in rows:
                attempt = row["run_id"], row["attempt"]
                if attempt != newer or SegmentPlan.FromString(row["plan"] or b"").graph.durability != DURABILITY_EXIT:
                    yield row
                newer = attempt
            filters["before"], size = rows[-1]["checkpoint_id"], _PAGE_SIZE

    def metadata_of(self, row: Row) -> dict[str, Any]:
        own, _ = self._contents.value(unseal(row["body"])[0])
        names = {"graph_id": row["agent"], "run_id": row["run_id"], "segment_id": row["segment_id"]}
        merged: dict[str, Any] = json.loads(row["metadata"] or "{}") | own | names
        return merged

    async def show(self, row: Row, *, is_current: bool = False) -> ThreadState:
        header, packed = OpenedCheckpoint(*unseal(row["body"]))
        writes = await self._writes(row)
        stopped = writes.pop(STOPPED_VALUES, _Writes()).values.get(STOPPED_VALUES)
        recorded = unseal_snapshot(row["snapshot"]) if row["snapshot"] else None
        packed |= recorded.values if recorded else {}
        written = [value for one in writes.values() for value in one.values.values()]
        await self._contents.load(self._transaction, [*packed.values(), *written, *filter(None, [stopped])])

        channels, tasks, _ = recorded or self._guess_snapshot(packed, writes)
        values = self._state_of(channels, packed)
        if stopped and (is_current or not writes):
            values = self._contents.value(stopped)
        metadata, namespace = self.metadata_of(row), row["namespace"]
        parents = metadata.get("parents") if namespace else None
        return ThreadState(
            checkpoint=CheckpointRef(checkpoint_id=row["checkpoint_id"], namespace=namespace, parents=parents),
            **{name: row[name] for name in ("parent_id", "run_id", "segment_id")},
            values_json=to_text(values),
            tasks=[self._task(task, namespace, channels, writes.get(task.task_id, _Writes())) for task in tasks],
            metadata_json=to_text(metadata),
            saved_at=self._contents.value(header)[1]["ts"],
        )

    async def _page(self, namespace: str, limit: int, **filters: str) -> list[Row]:
        given = {name: value for name, value in filters.items() if value}
        query = _PAGE.using(given)
        return await self._transaction.fetch(query, **self._thread, **given, namespace=namespace, limit=limit)

    async def _writes(self, row: Row) -> dict[str, _Writes]:
        by_task: dict[str, _Writes] = {}
        for task_id, body in await self._transaction.fetch(_WRITES, **row):
            task = by_task.setdefault(task_id, _Writes())
            task.path, entries = unseal(body)
            task.values |= {channel: value for _, channel, value in entries}
        by_task.pop(_COMMAND_TASK, None)
        return by_task

    def _state_of(self, channels: list[str] | str, packed: dict[str, bytes]) -> Any:
        if isinstance(channels, str):
            return self._contents.value(packed[channels]) if channels in packed else None
        return {name: self._contents.value(packed[name]) for name in channels if name in packed}

    def _task(self, task: NextTask, namespace: str, channels: list[str] | str, writes: _Writes) -> Task:
        def written(channel: str) -> Any:
            return self._contents.value(writes.values[channel]) if channel in writes.values else None

        is_finished = bool(writes.values.keys() - set(_NO_RESULTS))
        result = written(_RETURN) if _RETURN in writes.values else self._state_of(channels, writes.values)
        inner = "|".join(filter(None, [namespace, f"{task.node}:{task.task_id}"]))
        return Task(
            task_id=task.task_id,
            node=task.node,
            path_json=to_text(task.path),
            is_finished=is_finished,
            result_json=to_text(result) if is_finished else "",
            error=None if is_finished else written(_ERROR),
            interrupts=_interrupts(written(_INTERRUPT) or []),
            namespace=inner if task.has_subgraph else None,
        )

    def _guess_snapshot(self, packed: dict[str, bytes], writes: dict[str, _Writes]) -> Snapshot:
        """A run without `GraphOptions` saves none, but the names of a `StateGraph`'s channels say nearly as much."""
        channels = [name for name in packed if not name.startswith(("__", _TRIGGER, "join:"))]
        ids = {one.path: task_id for task_id, one in writes.items()}
        pulled = [name.removeprefix(_TRIGGER) for name in packed if name.startswith((_TRIGGER, _START))]
        sends = self._contents.value(packed[_SENDS]) if _SENDS in packed else []
        tasks = [
            *(
                NextTask(ids.get(f"~__pregel_pull, {node}", ""), node, ["__pregel_pull", node], False)
                for node in pulled
            ),
            *(
                NextTask(_id_of_send(ids, number), send["node"], ["__pregel_push", number, False], False)
                for number, send in enumerate(sends)
            ),
        ]
        return Snapshot("__end__" if "__end__" in packed else channels, tasks, {})


def _id_of_send(ids_by_path: dict[str, str], number: int) -> str:
    path = f"~__pregel_push, {number:010d}"
    return ids_by_path.get(f"{path}, 0000000000") or ids_by_path.get(path, "")


def _interrupts(stored: Any) -> Iterator[Interrupt]:
    for one in stored if isinstance(stored, list) else [stored]:
        if not is_ledger_pause(one["value"]):
            schema = to_text(one["response_schema"]) if one.get("response_schema") else ""
            yield Interrupt(interrupt_id=one["id"], value_json=to_text(one["value"]), response_schema_json=schema)

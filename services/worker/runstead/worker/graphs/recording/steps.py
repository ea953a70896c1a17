"""Numbers the executions of a graph's nodes, across attempts, up to the run's limit."""

import time
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from langgraph.constants import START

from runstead.internal.limits import MAX_NAME_CHARS, scrub
from runstead.internal.v1.commit_pb2 import Fact
from runstead.internal.v1.lease_pb2 import Lease
from runstead.v1.trace_pb2 import CALL_STATUS_RUNNING, CallStatus, ModelCall, Step, ToolCall
from runstead.worker.runtime.outcomes import Failed, Stop

# `create_agent` makes a node of each middleware hook. Adding a summariser should not halve an agent's steps.
_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")


def is_step(tags: Sequence[str] | None, metadata: Mapping[str, Any]) -> bool:
    """LangGraph tags the runnable that is a node, and none of those inside it."""
    if not tags or not any(tag.startswith("graph:step:") for tag in tags):
        return False
    node = metadata.get("langgraph_node", START)
    return bool(node != START and not node.endswith(_HOOKS))


def place_of(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The `node` in which something with this metadata runs, and the `namespace` of that node's subgraph."""
    task = metadata.get("langgraph_checkpoint_ns", "")  # such as `outer:<task id>|inner:<task id>`
    namespace = "|".join(part.partition(":")[0] for part in task.split("|")[:-1])
    return {"node": scrub(metadata.get("langgraph_node", ""))[:MAX_NAME_CHARS], "namespace": scrub(namespace)}


class Steps:
    """A step that an earlier attempt left waiting or unfinished is made again, and uses up the limit only once."""

    def __init__(self, lease: Lease, limit: int) -> None:
        self._started = lease.steps
        self._counted = lease.completed_steps
        self._limit = limit
        self.open: dict[UUID, tuple[Step, Stopwatch, str]] = {}
        self._by_task: dict[str, int] = {}

    def number(self, metadata: Mapping[str, Any]) -> int:
        """The step inside which something with this metadata runs; failing that, the newest."""
        return self._by_task.get(metadata.get("langgraph_checkpoint_ns", ""), self._started)

    def start(self, run_id: UUID, metadata: Mapping[str, Any]) -> Fact:
        if self._counted >= self._limit:
            raise Stop(Failed("max_steps_exceeded", f"The run did not end within max_execution_steps ({self._limit})."))
        self._started += 1
        self._counted += 1
        task = metadata.get("langgraph_checkpoint_ns", "")
        step = Step(step=self._started, status=CALL_STATUS_RUNNING, **place_of(metadata))
        self.open[run_id] = step, Stopwatch(step), task
        self._by_task[task] = self._started
        return Fact(step=step)

    def end(self, run_id: UUID, status: CallStatus.ValueType) -> Fact:
        step, stopwatch, task = self.open.pop(run_id)
        self._by_task.pop(task, None)
        stopwatch.stop()
        step.status = status
        return Fact(step=step)


class Stopwatch:
    """Times a step or a call."""

    __slots__ = ("_record", "_started")

    def __init__(self, record: Step | ModelCall | ToolCall) -> None:
        self._record = record
        self._started = time.monotonic()
        record.started_at.seconds, record.started_at.nanos = divmod(time.time_ns(), 10**9)

    def stop(self) -> None:
        self._record.latency_ms = round((time.monotonic() - self._started) * 1000)

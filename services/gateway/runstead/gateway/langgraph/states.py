"""A thread's state in the protocol's shape."""

from collections.abc import Sequence

from runstead.gateway.langgraph.fields import Object, loaded, raw
from runstead.gateway.langgraph.interrupts import show_effects, show_interrupt
from runstead.internal.assistants import default_assistant_id
from runstead.v1.graph_pb2 import CheckpointRef, ThreadState
from runstead.v1.run_pb2 import Pending

STATE_FIELDS = (
    *("values", "next", "tasks", "metadata", "created_at", "interrupts"),
    *("checkpoint", "parent_checkpoint", "checkpoint_id", "parent_checkpoint_id"),
)
NO_STATE: Object = dict.fromkeys(STATE_FIELDS) | {"values": {}, "next": [], "tasks": [], "interrupts": []}


def show_state(
    thread_id: str,
    state: ThreadState,
    pending: Sequence[Pending] = (),
    subgraphs: Sequence[ThreadState] = (),
    *,
    is_current: bool = False,
) -> Object:
    """In the current state, a task that has finished is no longer next. In a history every task is."""
    tasks = show_tasks(thread_id, state, pending, subgraphs)
    left = [shown for shown, task in zip(tasks, state.tasks, strict=True) if not (is_current and task.is_finished)]
    parent = CheckpointRef(namespace=state.checkpoint.namespace, parents=state.checkpoint.parents)
    parent.checkpoint_id = state.parent_id
    metadata = loaded(state.metadata_json) | {"thread_id": thread_id, "run_id": state.segment_id}
    return {
        "values": raw(state.values_json),
        "next": [task["name"] for task in left],
        "tasks": tasks,
        "metadata": {"assistant_id": default_assistant_id(metadata["graph_id"])} | metadata,
        "created_at": state.saved_at,
        "checkpoint": show_checkpoint(thread_id, state.checkpoint),
        "parent_checkpoint": show_checkpoint(thread_id, parent) if state.parent_id else None,
        "interrupts": [interrupt for task in left for interrupt in task["interrupts"]],
        "checkpoint_id": state.checkpoint.checkpoint_id,
        "parent_checkpoint_id": state.parent_id or None,
    }


def show_tasks(
    thread_id: str, state: ThreadState, pending: Sequence[Pending], subgraphs: Sequence[ThreadState] = ()
) -> list[Object]:
    """The ledger's interrupts belong to no one task, and are shown with the first that has not finished."""
    inner = {one.checkpoint.namespace: one for one in subgraphs}
    effects, shown = show_effects(pending), []
    for task in state.tasks:
        interrupts = list(map(show_interrupt, task.interrupts))
        if not task.is_finished:
            interrupts, effects = interrupts + effects, []
        child = inner.get(task.namespace) if task.namespace else None
        address = {"thread_id": thread_id, "checkpoint_ns": task.namespace} if task.namespace else None
        shown.append(
            {
                "id": task.task_id,
                "name": task.node,
                "path": raw(task.path_json),
                "error": task.error or None,
                "interrupts": interrupts,
                "checkpoint": None if child else address,
                "state": child and show_state(thread_id, child, subgraphs=subgraphs, is_current=True),
                "result": raw(task.result_json),
            }
        )
    return shown


def show_checkpoint(thread_id: str, checkpoint: CheckpointRef) -> Object:
    shown: Object = {"thread_id": thread_id, "checkpoint_ns": checkpoint.namespace}
    if checkpoint.parents:
        shown["checkpoint_map"] = {**checkpoint.parents, checkpoint.namespace: checkpoint.checkpoint_id}
    return shown | {"checkpoint_id": checkpoint.checkpoint_id}

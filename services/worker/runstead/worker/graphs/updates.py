"""A run that writes to its thread's state as if nodes had, and executes none."""

from langchain_core.runnables import RunnableConfig

from runstead.worker.effects.identity import CallTree
from runstead.worker.graphs.checkpointer import Checkpointer
from runstead.worker.graphs.factories import Graph
from runstead.worker.graphs.segment import Segment


async def apply_updates(
    graph: Graph, config: RunnableConfig, segment: Segment, checkpointer: Checkpointer, calls: CallTree
) -> None:
    """Each superstep makes one checkpoint, so a later attempt can count how far the last one came."""
    thread = RunnableConfig(
        configurable={"thread_id": config["configurable"]["thread_id"]}, metadata=config["metadata"]
    )
    if head := await checkpointer.aget_tuple(thread):
        # The update takes the place of the step that was under way, so what that step has called is spare.
        calls.open_graph(calls.root, "", lambda slot: slot.step <= head.metadata["step"])

    supersteps, start = segment.supersteps(), segment.branch_point()
    scope = _with(thread, checkpoint_ns=start.get("checkpoint_ns", ""))
    done = 0
    async for saved in checkpointer.alist(scope, limit=len(supersteps)):
        done += saved.metadata.get("run_id") == config["metadata"]["run_id"]
    target = scope if done else _with(scope, **start)
    for superstep in supersteps[done:]:
        written = await graph.abulk_update_state(target, [superstep])
        place = written["configurable"]
        target = _with(thread, **{key: place[key] for key in ("checkpoint_ns", "checkpoint_id")})
        values = (await graph.aget_state(target)).values
        checkpointer.save_stopped_values(values, place["checkpoint_ns"], place["checkpoint_id"])


def _with(config: RunnableConfig, **configurable: object) -> RunnableConfig:
    return {**config, "configurable": {**config["configurable"], **configurable}}

"""The part of an attempt in which its graph runs."""

import asyncio
import json
import time
from collections.abc import Callable
from typing import Any

import structlog
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained, GraphInterrupt, is_invalid_resume
from langgraph.runtime import RunControl
from langgraph.types import Interrupt

from runstead.internal.v1.commit_pb2 import Ending, Paused, Question, Succeeded
from runstead.internal.v1.lease_pb2 import Lease
from runstead.sdk._tool import GUARD
from runstead.worker.assets import Assembly
from runstead.worker.assets.factories import Graph
from runstead.worker.effects import EffectGuard
from runstead.worker.journal import Journal
from runstead.worker.link import Link
from runstead.worker.recording import Recorder
from runstead.worker.replay import REPLAY, Replay
from runstead.worker.state import Checkpointer, Contents, Store
from runstead.worker.stops import Pause, Release, Stop
from runstead.worker.turn.failure import failure_of
from runstead.worker.turn.input import for_graph
from runstead.worker.turn.output import output_json
from runstead.worker.turn.predecessor import close_turn
from runstead.worker.turn.questions import Questions, is_at_breakpoint

log = structlog.get_logger()

_INTERRUPT = "__interrupt__"
# The recorder counts steps across attempts. LangGraph's own count would start again in each.
_NO_RECURSION_LIMIT = 1_000_000_000
_ORPHAN_PATIENCE_SECONDS = 30


class Execution:
    def __init__(
        self,
        lease: Lease,
        assembly: Assembly,
        journal: Journal,
        link: Link,
        *,
        holds_lease: Callable[[], bool],
        stop: Callable[[Stop], None],
    ) -> None:
        self._lease = lease
        self._assembly = assembly
        self._journal = journal
        self._link = link
        self._holds_lease = holds_lease
        self._stop = stop
        self._contents = Contents(journal, link, lease.last_content)
        self._recorder = Recorder(journal, self._contents, lease, assembly.limits, assembly.prices)
        self._questions = Questions(lease)
        self._guard: EffectGuard | None = None
        self._context = json.loads(lease.context_json) if lease.context_json else None
        self._config = RunnableConfig(
            configurable={"thread_id": lease.thread_id},
            metadata={"run_id": lease.fence.run_id},
            callbacks=[self._recorder],
        )

    async def run(self, run_input: Any, control: RunControl) -> Ending:
        """Return when the graph has finished or paused. Every other end is a `Stop`."""
        store = Store(self._link, self._lease.fence)
        if self._lease.replay_of:
            REPLAY.set(await Replay.load(self._link, self._journal, self._recorder))
        try:
            async with self._assembly.graph(self._config, store=store, context=self._context) as bare:
                graph = bare.copy({"checkpointer": self._attach(bare), "store": store})
                if self._assembly.declared or "recursion_limit" not in (graph.config or {}):
                    self._config["recursion_limit"] = _NO_RECURSION_LIMIT
                return await self._start_or_resume(graph, for_graph(run_input, graph), control)
        except GraphDrained as drained:
            raise Release(drained.reason) from None
        except BaseException as error:  # users' code raises what it likes, and fails only its own run
            if isinstance(error, Stop) or ((task := asyncio.current_task()) and task.cancelling()):
                raise
            if is_invalid_resume(error) and (questions := self._questions.ask_again()):
                return await self._pause(questions)
            raise self._stop_for(error) from None

    def refuse_effects(self) -> None:
        if self._guard is not None:
            self._guard.close()

    async def close(self) -> None:
        """Wait for the effects in flight, which their time-outs bound, and report all else as abandoned."""
        self.refuse_effects()
        self._recorder.close()
        if self._guard is not None and (calls := self._guard.calls):
            await asyncio.wait(calls)
            self._recorder.close()

    def _attach(self, graph: Graph) -> Checkpointer:
        checkpointer = Checkpointer(
            self._journal, self._link, self._contents, self._lease, graph, declared=self._assembly.declared
        )
        self._guard = EffectGuard(
            self._lease,
            self._assembly,
            self._journal,
            checkpointer,
            self._recorder,
            holds_lease=self._holds_lease,
            stop=self._stop,
        )
        GUARD.set(self._guard)
        return checkpointer

    async def _start_or_resume(self, graph: Graph, graph_input: Any, control: RunControl) -> Ending:
        if not self._lease.has_history:
            return await self._drive(graph, graph_input, control)
        state = await graph.aget_state(self._config)
        if (state.metadata or {}).get("run_id") != self._lease.fence.run_id:
            graph_input = await close_turn(graph, state, graph_input, self._lease, self._link)
            return await self._drive(graph, graph_input, control)
        # Resuming passes a breakpoint, and the last attempt may have died before it could ask.
        if await is_at_breakpoint(graph, state) and not self._questions.was_asked_at(state):
            return await self._pause([self._questions.at_breakpoint(state)])
        return await self._drive(graph, self._questions.resume(state), control)

    async def _drive(self, graph: Graph, graph_input: Any, control: RunControl) -> Ending:
        output: Any = None
        interruptions: list[tuple[Interrupt, ...]] = []
        async for mode, payload in graph.astream(
            graph_input,
            self._config,
            context=self._context,
            stream_mode=["updates", "values"],
            output_keys=graph.output_channels,
            durability="sync",
            control=control,
        ):
            if mode == "values":
                output = payload
            elif isinstance(payload, dict) and _INTERRUPT in payload:
                interruptions.append(payload[_INTERRUPT])

        effects = self._guard.paused_calls if self._guard else set()
        if not (interruptions or effects):
            return Ending(succeeded=Succeeded(output_json=output_json(output)))
        questions = self._questions.ask(one for some in interruptions for one in some if one.id not in effects)
        if not (questions or effects):
            questions = [self._questions.at_breakpoint(await graph.aget_state(self._config))]
        return await self._pause(questions)

    async def _pause(self, questions: list[Question]) -> Ending:
        """A `ToolNode` leaves its other calls running when one pauses. They are made before the run waits."""
        patience_ends = time.monotonic() + _ORPHAN_PATIENCE_SECONDS
        while (self._guard and self._guard.calls) or (
            self._recorder.tools_running and time.monotonic() < patience_ends
        ):
            await asyncio.sleep(0.02)
        return Ending(paused=Paused(questions=questions))

    def _stop_for(self, error: BaseException) -> Stop:
        while isinstance(error, BaseExceptionGroup):  # as from a `TaskGroup`
            error = (error.subgroup(Stop) or error).exceptions[0]
        if isinstance(error, Stop):
            return error
        if stop := self._recorder.stop_for(error):
            return stop
        if self._guard and self._guard.paused_calls and isinstance(error.__context__, GraphInterrupt):
            return Pause()  # a handler took the pause for an error, and raised its own
        log.warning("the graph raised", exc_info=error)
        return failure_of(error, self._recorder.system_prompts)

"""Stands between an attempt's graph and its effects."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import structlog
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from runstead.internal.limits import MAX_NAME_CHARS, scrub
from runstead.internal.v1.lease_pb2 import Lease
from runstead.sdk import Call, EffectRejected
from runstead.sdk._call import CALL
from runstead.sdk._tool import Request
from runstead.v1.trace_pb2 import CallStatus, ToolCall
from runstead.worker.assets import Assembly
from runstead.worker.effects.admission import NotPerformed, admit
from runstead.worker.effects.call import ClaimedBefore, EffectCall
from runstead.worker.effects.identity import CallNamer
from runstead.worker.journal import Journal
from runstead.worker.recording import Recorder
from runstead.worker.replay import REPLAY
from runstead.worker.sanitize import bounded_json
from runstead.worker.state import Checkpointer
from runstead.worker.stops import Pause, Release, Stop

log = structlog.get_logger()


class EffectGuard:
    """Each call is a task of the attempt's own, which goes on to its outcome when the graph cancels or orphans it."""

    def __init__(
        self,
        lease: Lease,
        assembly: Assembly,
        journal: Journal,
        checkpointer: Checkpointer,
        recorder: Recorder,
        *,
        holds_lease: Callable[[], bool],
        stop: Callable[[Stop], None],
    ) -> None:
        self.paused_calls: set[str] = set()
        self._lease = lease
        self._assembly = assembly
        self._journal = journal
        self._checkpointer = checkpointer
        self._recorder = recorder
        self._holds_lease = holds_lease
        self._stop = stop
        self._namer = CallNamer(checkpointer)
        self._paused_tasks: set[str] = set()
        self._loop = asyncio.get_running_loop()
        self._calls: set[asyncio.Task[Any]] = set()
        # A node that LangGraph retries makes its call again, perhaps while the first is still in flight.
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._closing = asyncio.Event()

    async def call(self, request: Request) -> Any:
        if asyncio.get_running_loop() is self._loop:
            return await self._guard(request)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._guard(request), self._loop))

    def call_blocking(self, request: Request) -> Any:
        if asyncio._get_running_loop() is self._loop:
            raise RuntimeError(f"{request.name} is an effect and was not called: in async code, await its ainvoke")
        return asyncio.run_coroutine_threadsafe(self._guard(request), self._loop).result()

    def close(self) -> None:
        """Let no further try start."""
        self._closing.set()

    @property
    def calls(self) -> set[asyncio.Task[Any]]:
        """Those that have not ended."""
        return {call for call in self._calls if not call.done()}

    async def _guard(self, request: Request) -> Any:
        if CALL.get(None) is not None:
            raise RuntimeError(f"{request.name} is an effect and was not called: one effect cannot call another")
        task = asyncio.create_task(self._call_for_graph(request))
        self._calls.add(task)
        task.add_done_callback(self._forget)
        try:
            return await asyncio.shield(task)
        except (Stop, asyncio.CancelledError):
            if self._closing.is_set():  # a node that catches this must not be saved as finished
                self._checkpointer.hold(get_config())
            raise

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._calls.discard(task)
        if not task.cancelled():
            task.exception()  # the graph may be gone, and then nobody else looks

    async def _call_for_graph(self, request: Request) -> Any:
        """Turn the call's end into what LangGraph understands."""
        call = await self._new_call(request)
        try:
            return await (self._replay(call) if self._lease.replay_of else self._perform(call))
        except NotPerformed as refusal:
            raise EffectRejected(refusal.reason) from None
        except Pause:
            raise self._pause(call.record) from None
        except Stop as stop:
            if isinstance(stop, Release) and self.paused_calls:  # it may be waiting for the very call that paused
                raise self._pause(call.record) from None
            self._stop(stop)
            raise

    async def _new_call(self, request: Request) -> EffectCall:
        record = ToolCall(
            call_id=await self._namer.name(request),
            tool_call_id=request.tool_call_id and scrub(request.tool_call_id)[:MAX_NAME_CHARS],
            step=self._recorder.step,
            name=request.name,
            args_json=bounded_json(request.args),
            effect=True,
        )
        record.started_at.GetCurrentTime()
        lease, fence = self._lease, self._lease.fence
        caller = Call(
            org_id=fence.org_id, run_id=fence.run_id, actor=lease.actor, roles=tuple(lease.roles), idempotency_key=""
        )
        is_lone = self._checkpointer.is_lone_call(request.name, request.tool_call_id)
        return EffectCall(request, record, caller, self._journal, self._holds_lease, self._closing, is_lone)

    async def _perform(self, call: EffectCall) -> Any:
        if call.request.tool_call_id is None and _current_task() in self._paused_tasks:
            raise Pause  # the node has swallowed a pause, and goes on as if that call had failed
        try:
            claim = await admit(call.request, call.caller, self._assembly.approval_mode)
        except NotPerformed as refusal:
            if refusal.__cause__ is not None:
                log.warning("an effect's option failed", tool=call.request.name, exc_info=refusal.__cause__)
            async with self._turns[call.record.call_id]:
                return await call.recall(refusal)
        claim.approval_timeout_seconds = self._assembly.limits.approval_timeout_seconds or 0
        while True:
            try:
                async with self._turns[call.record.call_id]:
                    return await call.perform(claim)
            except ClaimedBefore as earlier:
                call.record.call_id = earlier.call_id

    async def _replay(self, call: EffectCall) -> Any:
        """A replay never claims or calls an effect, nor any of its options."""
        recorded = REPLAY.get().answer(call.record.name, call.record.args_json)
        call.end(recorded.status, result_json=recorded.result_json, error=recorded.error or None)
        if recorded.status != CallStatus.CALL_STATUS_SUCCEEDED:
            raise NotPerformed(recorded.status, recorded.error)
        return json.loads(recorded.result_json or "null")

    def _pause(self, record: ToolCall) -> GraphInterrupt:
        """Unlike a `Stop`, this lets the step's other tasks finish. The ledger, not the graph, will hold the answer."""
        self.paused_calls.add(record.call_id)
        self._paused_tasks.add(_current_task())
        self._checkpointer.hold(get_config())
        return GraphInterrupt([Interrupt(value={"effect": record.name}, id=record.call_id)])


def _current_task() -> str:
    return str(get_config()["configurable"]["checkpoint_ns"])

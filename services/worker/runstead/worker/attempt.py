"""One lease of one run, from its grant to its ending."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import structlog
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.runtime import RunControl
from prometheus_client import Counter

from runstead.internal.v1.commit_pb2 import Ending, Fact, ManifestFact, Paused, Released
from runstead.internal.v1.lease_pb2 import Lease
from runstead.internal.v1.resolve_pb2 import ResolvedAgent
from runstead.v1.event_pb2 import RunCancelled
from runstead.v1.run_pb2 import RunError
from runstead.worker import fault_points
from runstead.worker.assets import Assembly, Assets
from runstead.worker.execution import Execution
from runstead.worker.heartbeat import Heartbeat, Hold
from runstead.worker.journal import Commits, Journal
from runstead.worker.link import Link
from runstead.worker.resolver import Newest, Resolver
from runstead.worker.sanitize import error_text
from runstead.worker.stops import Cancel, Fail, LeaseLost, Pause, Release, Stop
from runstead.worker.turn.input import read_input

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

log = structlog.get_logger()

ATTEMPTS = Counter("runstead_worker_attempts", "Attempts that this worker has ended.", ["outcome"])

# How long a cancelled graph gets to unwind. Code that ignores the cancellation is left behind, unable to write.
_UNWIND_SECONDS = 0.25


@dataclass(frozen=True)
class Workshop:
    """What all attempts of a worker share."""

    link: Link
    commits: Commits
    resolver: Resolver
    heartbeat: Heartbeat
    assets: Assets
    tracer: "Tracer | None"

    def open_journal(self, lease: Lease, on_stop: Callable[[Stop], None]) -> Journal:
        if self.tracer is None:
            return Journal(lease.fence, self.commits, on_stop)
        from runstead.worker.tracing.journal import TracedJournal

        return TracedJournal(self.tracer, lease, self.commits, on_stop)


class _RootControl(RunControl):
    """Drains only the run's own graph. A nested one would raise into code that may catch it and save a fallback."""

    @property
    def drain_requested(self) -> bool:
        return super().drain_requested and var_child_runnable_config.get() is None


class Attempt:
    def __init__(self, lease: Lease, asked_at: float, newest: Newest, workshop: Workshop) -> None:
        self.lease = lease
        self._newest = newest
        self._workshop = workshop
        self._hold = Hold(lease, asked_at, self.stop)
        self._journal = workshop.open_journal(lease, self.stop)
        self._control = _RootControl()
        self._execution: Execution | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._outcome: asyncio.Future[Ending | Stop] = asyncio.get_running_loop().create_future()
        workshop.heartbeat.keep(self._hold)

    async def run(self, after: asyncio.Task[None] | None = None) -> None:
        fence = self.lease.fence
        structlog.contextvars.bind_contextvars(org_id=fence.org_id, run_id=fence.run_id, attempt=fence.attempt)
        try:
            if not self._outcome.done():
                work = asyncio.create_task(self._work(after))
                await self._outcome
                if work.cancel():
                    await asyncio.wait([work], timeout=_UNWIND_SECONDS)
            word = await self._settle(self._outcome.result())
        except LeaseLost:
            word = "lease_lost"
        finally:
            self._disarm_timeout()
            self._journal.close()
            self._workshop.heartbeat.drop(self._hold)
            self._execution = None  # it refers back to this, so the run's state would wait for the garbage collector
        ATTEMPTS.labels(word).inc()
        (log.warning if word == "lease_lost" else log.debug)("attempt ended", outcome=word)

    def stop(self, stop: Stop) -> None:
        """End the attempt now. An effect in flight still finishes and is recorded. The first reason stands."""
        if self._execution is not None:
            self._execution.refuse_effects()
        if isinstance(stop, LeaseLost):
            self._journal.close()
        self._decide(stop)

    def stop_after_step(self, reason: str) -> None:
        if self._execution is None:
            self.stop(Release(reason))
        self._control.request_drain(reason)

    async def _work(self, after: asyncio.Task[None] | None) -> None:
        try:
            if after is not None:
                await asyncio.shield(after)
            self._decide(await self._main_path())
        except Stop as stop:
            self.stop(stop)
        except BaseException:  # a fault of ours must not leave the run leased for ever
            if not self._outcome.done():
                log.exception("the attempt failed")
                self.stop(Fail("internal_error", "the worker failed; its log has the cause"))

    async def _main_path(self) -> Ending:
        lease, workshop = self.lease, self._workshop
        resolved = await workshop.resolver.resolve(lease, self._newest)
        self._newest = {}  # other runs' agents, which may be large
        assembly = await workshop.assets.assemble(resolved, lease)
        run_input = read_input(lease, declared=assembly.declared)
        await self._record_manifest(resolved, assembly)
        self._arm_timeout(assembly.limits.timeout_seconds)
        self._execution = Execution(
            lease, assembly, self._journal, workshop.link, holds_lease=self._hold.is_live, stop=self.stop
        )
        return await self._execution.run(run_input, self._control)

    async def _record_manifest(self, resolved: ResolvedAgent, assembly: Assembly) -> None:
        fault_points.reach("before_manifest", self.lease.fence.org_id)
        manifest = ManifestFact(
            manifest_json=assembly.manifest_json,
            code_revision=assembly.code_revision,
            pin=resolved.pin,
            max_crashes=assembly.limits.max_crashes,
            timeout_seconds=assembly.limits.timeout_seconds or 0,
        )
        self._journal.add(Fact(manifest=manifest))
        await self._journal.commit()

    async def _settle(self, outcome: Ending | Stop) -> str:
        """Let effects in flight finish, and commit the ending. Return its name."""
        self._disarm_timeout()
        if self._execution is not None:
            await self._execution.close()
        ending = _ending(outcome)
        try:
            await self._journal.end(ending)
        except Fail as failure:
            ending = ending if ending.HasField("failed") else _ending(failure)
            with contextlib.suppress(Fail):  # then the lease runs out, and the run is tried again
                await self._journal.end(ending)
        return ending.WhichOneof("ending") or ""

    def _decide(self, outcome: Ending | Stop) -> None:
        if not self._outcome.done():
            self._outcome.set_result(outcome)

    def _arm_timeout(self, timeout_seconds: float | None) -> None:
        if timeout_seconds is None:
            return
        timeout = Fail("timeout", f"the run took more than its limit of {timeout_seconds:g} s")
        if (seconds_left := timeout_seconds - self.lease.running_seconds) <= 0:
            raise timeout
        self._timer = asyncio.get_running_loop().call_later(seconds_left, self.stop, timeout)
        self._hold.renew_until = time.monotonic() + seconds_left

    def _disarm_timeout(self) -> None:
        self._hold.renew_until = math.inf
        if self._timer is not None:
            self._timer.cancel()


def _ending(outcome: Ending | Stop) -> Ending:
    match outcome:
        case Ending():
            return outcome
        case Fail():
            return Ending(failed=RunError(code=outcome.code, message=error_text(outcome.message)))
        case Release():
            return Ending(released=Released(reason=outcome.reason, delay_seconds=max(outcome.delay_seconds, 0)))
        case Pause():
            return Ending(paused=Paused())
        case Cancel():
            return Ending(cancelled=RunCancelled())
        case _:
            raise LeaseLost

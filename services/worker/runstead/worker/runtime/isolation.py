"""Runs an attempt in a child process, because its run is suspected of killing workers.

If the child dies, the run is to blame and no other run is harmed. The worker keeps the lease for it, and goes on with
its other work. The two talk through one pipe: the worker sends the lease and any request to stop, and the child sends
a sign of life several times a second.
"""

import asyncio
import contextlib
import os
import subprocess
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection, Pipe

import structlog

from runstead.internal.v1.lease_pb2 import Lease, ReportCrashRequest
from runstead.worker.runtime.attempt import Attempt, Dependencies
from runstead.worker.runtime.heartbeat import HeldLease
from runstead.worker.runtime.outcomes import Outcome, Released, StopSignal

log = structlog.get_logger()

_TICK_SECONDS = 0.1
# The child must import the project's code first.
_START_SECONDS = 120
# After this long the run goes back to the queue at its next step, since a saved step clears it of suspicion.
_PROBATION_SECONDS = 10


class IsolatedAttempt:
    """The worker's side. `command` starts a process that calls `serve_parent`."""

    def __init__(self, lease: Lease, asked_at: float, command: Sequence[str], dependencies: Dependencies) -> None:
        self.lease = lease
        self.stop = StopSignal()
        self._command = command
        self._dependencies = dependencies
        self._held = HeldLease(lease, asked_at, self.stop)
        self._drain_reason = ""
        dependencies.heartbeat.leases.add(self._held)

    def stop_after_step(self, reason: str) -> None:
        self._drain_reason = reason

    async def run(self) -> None:
        fence, run_api = self.lease.fence, self._dependencies.run_api
        log.warning("a run is tried in a process of its own", org_id=fence.org_id, run_id=fence.run_id)
        ours, theirs = Pipe()
        try:
            with theirs:
                child = subprocess.Popen(self._command, stdin=theirs.fileno())
            if await self._watch(child, ours):
                reporting = run_api.call(run_api.presence.ReportCrash, ReportCrashRequest(fence=fence))
                await asyncio.wait_for(reporting, self.lease.lease_seconds)
        finally:
            ours.close()
            self._dependencies.heartbeat.leases.discard(self._held)

    async def _watch(self, child: subprocess.Popen[bytes], pipe: Connection) -> bool:
        """Returns whether the child crashed or hung once it had started. Before that, the run cannot be the cause."""
        has_started, sent = False, None
        silent_until = time.monotonic() + _START_SECONDS
        with contextlib.suppress(EOFError, OSError):  # the child has ended
            await asyncio.to_thread(pipe.send_bytes, self.lease.SerializeToString())
            while time.monotonic() < silent_until and child.poll() is None:
                await asyncio.sleep(_TICK_SECONDS)
                while pipe.poll():
                    pipe.recv()
                    has_started, silent_until = True, time.monotonic() + self.lease.lease_seconds
                if sent != (orders := (self.stop.outcome, self._drain_reason)):
                    pipe.send(sent := orders)
        with contextlib.suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(child.wait, 1)
        child.kill()
        return await asyncio.to_thread(child.wait) != 0 and has_started


def connect_to_parent() -> Connection:
    """The pipe arrives as standard input, which users' code must not read."""
    pipe = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


async def serve_parent(pipe: Connection, dependencies: Dependencies) -> None:
    """The child's side: run the one attempt whose lease comes through the pipe."""
    # The worker renews the lease, and says so if it is lost.
    attempt = Attempt(Lease.FromString(pipe.recv_bytes()), float("inf"), {}, dependencies)
    running = asyncio.create_task(attempt.run())
    probation_ends = time.monotonic() + _PROBATION_SECONDS
    while not running.done():
        outcome: Outcome | None = None
        drain_reason = "cleared" if time.monotonic() > probation_ends else ""
        try:
            pipe.send(None)
            if pipe.poll():
                outcome, drain_reason = pipe.recv()
        except (EOFError, OSError):
            outcome = Released("worker_lost")
        if outcome:
            attempt.stop.request(outcome)
        elif drain_reason:
            attempt.stop_after_step(drain_reason)
        await asyncio.wait([running], timeout=_TICK_SECONDS)

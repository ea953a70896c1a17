"""All that an attempt has to say, sent to run-api in order."""

import asyncio
import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import structlog

from runstead.internal.batching import Batcher
from runstead.internal.refusals import Refusal
from runstead.internal.rpc.channel import one_request
from runstead.internal.v1.commit_pb2 import (
    CommitRequest,
    CommitResponse,
    Ending,
    Fact,
    Receipt,
    ReceiptStatus,
    RunCommit,
)
from runstead.internal.v1.commit_pb2_grpc import CommitServiceStub
from runstead.internal.v1.effect_pb2 import Claim, Verdict
from runstead.internal.v1.lease_pb2 import Fence
from runstead.v1.event_pb2 import ModelDelta
from runstead.worker import fault_points
from runstead.worker.link import Link
from runstead.worker.stops import Cancel, Fail, LeaseLost, Stop

log = structlog.get_logger()

LINGER_SECONDS = 0.05
_BUSY_TURN_SECONDS = 0.002
_BUSY_LINGERS = 12
_COMMIT_BYTES = 4 * 1024 * 1024
_MAX_ENTRY_BYTES = 48 * 1024 * 1024

Commits = Batcher[RunCommit, Receipt]


def open_commits(link: Link) -> Commits:
    """The one queue in which the commits of all of a worker's runs are joined."""
    rpc = one_request(CommitServiceStub(link.run_api).Commit)

    async def commit(request: CommitRequest, **options: Any) -> CommitResponse:
        reply: CommitResponse = await rpc(request, **options)
        for one in request.commits if fault_points.are_armed() else ():
            fault_points.reach("after_commit", one.fence.org_id)
            if _has_outcome(one.facts):
                fault_points.reach("after_result", one.fence.org_id)
        return reply

    async def send(commits: list[RunCommit]) -> Sequence[Receipt]:
        return (await link.call(commit, CommitRequest(commits=commits))).receipts

    return Batcher(send, max_waiting=None, linger_seconds=0.02)  # at most one commit waits for each attempt


@dataclass(slots=True)
class _Entry:
    """What must go into one commit together."""

    facts: Sequence[Fact] = ()
    claim: Claim | None = None
    ending: Ending | None = None
    done: asyncio.Future[Verdict | Stop | None] | None = None


class Journal:
    """One commit is in flight at a time, so a claim is never recorded without the facts that were added before it.

    `on_stop` hears when a receipt says that the attempt cannot go on.
    """

    def __init__(self, fence: Fence, commits: Commits, on_stop: Callable[[Stop], None]) -> None:
        self.fence = fence
        self.monthly_budget_left_usd: Decimal | None = None
        self._commits = commits
        self._on_stop = on_stop
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._lock = threading.Lock()
        self._entries: deque[_Entry] = deque()
        self._in_flight: list[_Entry] = []
        self._lingering = False
        self._timer: asyncio.Handle | None = None
        self._sender: asyncio.Task[None] | None = None
        self._number = 1
        self._broken: Fail | None = None
        self._closed = False

    def add(self, *facts: Fact) -> None:
        """Have facts committed together, with the next commit or after a moment. Any thread may call this."""
        with self._lock:
            if self._closed or self._merge_delta(facts):
                return
            self._entries.append(_Entry(facts))
            if self._lingering:
                return
            self._lingering = True
        if threading.get_ident() == self._loop_thread:
            self._linger()
        else:
            self._loop.call_soon_threadsafe(self._linger)

    def withdraw(self, is_superseded: Callable[[Fact], bool]) -> None:
        """Drop facts that were added alone, and have not gone out yet."""
        with self._lock:
            kept = (entry for entry in self._entries if len(entry.facts) != 1 or not is_superseded(entry.facts[0]))
            self._entries = deque(kept)

    async def commit(self) -> None:
        """Return when all that has been added is durable."""
        await self._wait(_Entry())

    async def claim(self, claim: Claim) -> Verdict:
        verdict = await self._wait(_Entry(claim=claim))
        assert verdict is not None
        return verdict

    async def end(self, ending: Ending) -> None:
        """Commit the ending with whatever is left. After a `Fail`, only a failure can still be committed."""
        await self._wait(_Entry(ending=ending))

    def close(self) -> None:
        """Send nothing more, and raise `LeaseLost` in all who wait."""
        with self._lock:
            self._closed = True
            entries, self._entries = self._entries, deque()
        _answer([*self._in_flight, *entries], LeaseLost())
        self._stop_lingering()
        self._in_flight = []

    def _open_delta(self) -> ModelDelta | None:
        """The text of a reply that is being streamed, if that is the newest fact."""
        facts = self._entries[-1].facts if self._entries else ()
        return facts[-1].delta if facts and facts[-1].HasField("delta") else None

    def _merge_delta(self, facts: Sequence[Fact]) -> bool:
        last = self._open_delta() if len(facts) == 1 and facts[0].HasField("delta") else None
        if last is None or last.model_call_id != facts[0].delta.model_call_id:
            return False
        last.text += facts[0].delta.text
        return True

    async def _wait(self, entry: _Entry) -> Verdict | None:
        if self._closed:
            raise LeaseLost
        entry.done = self._loop.create_future()
        with self._lock:
            self._entries.append(entry)
        self._start_sending()
        answer = await entry.done
        if isinstance(answer, Stop):
            raise answer
        return answer

    def _stop_lingering(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _linger(self, rounds: int = _BUSY_LINGERS) -> None:
        self._stop_lingering()
        self._timer = self._loop.call_later(LINGER_SECONDS, self._time_a_turn, rounds)

    def _time_a_turn(self, rounds: int) -> None:
        self._timer = self._loop.call_soon(self._send_or_linger, time.monotonic(), rounds)

    def _send_or_linger(self, turn_began: float, rounds: int) -> None:
        """On a busy worker a step is slow for want of CPU, which one more commit would only make worse."""
        is_busy = time.monotonic() - turn_began > _BUSY_TURN_SECONDS
        with self._lock:
            lingers_on = self._lingering = bool(is_busy and rounds > 1 and self._entries and not self._open_delta())
        if lingers_on:
            self._linger(rounds - 1)
        else:
            self._start_sending()

    def _start_sending(self) -> None:
        if self._entries and (self._sender is None or self._sender.done()):
            self._sender = asyncio.Task(self._send_all())  # not through the factory, which is for users' code

    async def _send_all(self) -> None:
        while self._entries:
            entries, commit, size = self._take()
            self._in_flight, was_broken = entries, self._broken
            try:
                verdicts = iter(await self._send(commit, size))
            except Stop as stop:
                _answer(entries, stop)
                if not was_broken:
                    self._send_outcomes_again(entries)
                self._on_stop(stop)
                continue
            for entry in entries:
                _answer([entry], next(verdicts) if entry.claim is not None else None)
            if commit.HasField("ending"):
                self.close()
            with self._lock:
                if self._lingering and not any(entry.done for entry in self._entries):
                    return

    def _send_outcomes_again(self, refused: list[_Entry]) -> None:
        """What became of an effect must not be lost with the fact that was refused, nor fall behind the ending."""
        outcomes = [_Entry(entry.facts) for entry in refused if _has_outcome(entry.facts)]
        with self._lock:
            if not self._closed:
                self._entries.extendleft(reversed(outcomes))

    def _take(self) -> tuple[list[_Entry], RunCommit, int]:
        entries: list[_Entry] = []
        commit, size = RunCommit(fence=self.fence, number=self._number), 0
        with self._lock:
            while self._entries and size < _COMMIT_BYTES and not commit.HasField("ending"):
                entry = self._entries.popleft()
                if self._broken and not (entry.ending and entry.ending.HasField("failed")):
                    # Later facts may build on those that were lost. Only what became of an effect stands alone.
                    _answer([entry], self._broken)
                    entry = _Entry(entry.facts if _has_outcome(entry.facts) else ())
                entries.append(entry)
                for fact in entry.facts:
                    commit.facts.append(fact)
                    size += fact.ByteSize()
                if entry.claim is not None:
                    commit.claims.append(entry.claim)
                    size += entry.claim.ByteSize()
                if entry.ending is not None:
                    commit.ending.CopyFrom(entry.ending)
                    size += entry.ending.ByteSize()
            self._lingering = self._lingering and bool(self._entries)  # the next fact gets a whole moment of its own
            if not self._lingering:
                self._stop_lingering()
        return entries, commit, size

    async def _send(self, commit: RunCommit, size: int) -> Sequence[Verdict]:
        if not (commit.facts or commit.claims or commit.HasField("ending")):
            return ()
        if size > _MAX_ENTRY_BYTES:
            raise self._break(f"one step wrote {size} bytes; the limit is {_MAX_ENTRY_BYTES}")
        try:
            receipt = await self._commits.submit(commit, size)
        except Refusal as refusal:
            raise self._break(refusal.detail) from None
        if receipt.status == ReceiptStatus.RECEIPT_STATUS_LEASE_LOST:
            self.close()
            raise LeaseLost
        if receipt.status != ReceiptStatus.RECEIPT_STATUS_COMMITTED:
            raise self._break(receipt.detail)
        self._number += 1
        if receipt.HasField("monthly_budget_left_usd"):
            self.monthly_budget_left_usd = Decimal(receipt.monthly_budget_left_usd)
        if receipt.cancel_requested:
            self._on_stop(Cancel())
        return receipt.verdicts

    def _break(self, cause: str) -> Fail:
        log.error("a commit was refused", cause=cause)
        if self._number == 1:  # an attempt's first commit is its manifest
            failure = Fail("manifest_persist_failed", f"the manifest could not be recorded, so nothing ran: {cause}")
        else:
            failure = Fail("record_failed", f"the run's progress could not be recorded: {cause}")
        self._broken = self._broken or failure
        return self._broken


def _has_outcome(facts: Sequence[Fact]) -> bool:
    return any(fact.HasField("effect") for fact in facts)


def _answer(entries: Sequence[_Entry], answer: Verdict | Stop | None) -> None:
    for entry in entries:
        if entry.done is not None:
            with contextlib.suppress(asyncio.InvalidStateError):  # its caller was cancelled
                entry.done.set_result(answer)

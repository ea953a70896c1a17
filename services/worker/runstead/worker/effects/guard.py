"""Takes each call that an attempt's graph makes of an effect: identifies it, admits it and has it performed."""

import asyncio
import time
from collections import defaultdict
from concurrent.futures import Future
from typing import Any
from weakref import WeakValueDictionary

from runstead.internal.limits import MAX_NAME_CHARS, scrub
from runstead.internal.v1.effect_pb2 import Claim, ListEffectCallsRequest, RecordedCall
from runstead.sdk._call import EffectRejected
from runstead.sdk._guard import Noted, Request
from runstead.v1.run_pb2 import ToolApprovalMode
from runstead.v1.trace_pb2 import ToolCall
from runstead.worker.effects.admission import NotPerformed, admit
from runstead.worker.effects.call import ArgsChanged, ClaimedBefore, EffectCall
from runstead.worker.effects.identity import CallTree, Identity, Origin, Signature
from runstead.worker.effects.lineage import Lineage
from runstead.worker.runtime.agent import AttemptContext
from runstead.worker.runtime.outcomes import Paused, Released, Stop
from runstead.worker.runtime.tracebacks import report_failure
from runstead.worker.sanitize import bounded_json

# How long a call waits for code beside it to start up, when that will show which call it is.
_IDENTIFY_SECONDS = 2
_POLL_SECONDS = 0.01
# Each may take a thread. An org's further calls on this worker wait, before they are claimed, for one of these to end.
_MAX_CALLS_PER_ORG = 1024

_slots_by_org: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


class CallPaused(Exception):
    """The call waits for a person, whom the ledger has asked."""

    def __init__(self, call_id: str) -> None:
        self.call_id = call_id


async def load_calls(attempt: AttemptContext) -> CallTree:
    """A run that goes on where another stopped makes that one's calls its own."""
    recorded = await _list_calls(attempt, inherited=False) if attempt.lease.fence.attempt > 1 else []
    if attempt.lease.plan.continues:
        own = {call.call_id for call in recorded}
        inherited = [call for call in await _list_calls(attempt, inherited=True) if call.call_id not in own]
        for place in (call.place for call in inherited):
            if place.is_left_over:  # a question about it would be about another run's effect, so it is simply spare
                place.is_left_over = False
                del place.tasks[:]
            attempt.journal.add_places(place)
        recorded += inherited
    return CallTree(recorded, attempt.journal.add_places)


async def _list_calls(attempt: AttemptContext, *, inherited: bool) -> list[RecordedCall]:
    request = ListEffectCallsRequest(fence=attempt.lease.fence, inherited=inherited)
    recorded: list[RecordedCall] = []
    while True:
        page = await attempt.run_api.call(attempt.run_api.effects.ListEffectCalls, request)
        recorded += page.calls
        if not page.more:
            return recorded
        request.after = page.calls[-1].call_id


def start_record(request: Request, step: int) -> ToolCall:
    """The call as the trace shows it, less its id."""
    record = ToolCall(
        tool_call_id=request.tool_call_id and scrub(request.tool_call_id)[:MAX_NAME_CHARS],
        step=step,
        name=request.name,
        args_json=bounded_json(request.args),
        effect=True,
    )
    record.started_at.GetCurrentTime()
    return record


class EffectGuard:
    """Each call runs on the kernel's loop, and goes on to its outcome even if the graph cancels or forgets it."""

    def __init__(
        self,
        attempt: AttemptContext,
        calls: CallTree,
        approval_mode: ToolApprovalMode.ValueType,
        approval_timeout_seconds: float | None,
    ) -> None:
        self.paused_calls: set[str] = set()
        self.in_flight: set[Future[Any]] = set()
        self._attempt = attempt
        self._calls = calls
        self._lineage = Lineage(attempt, calls)
        self._slots = _slots_by_org.setdefault(attempt.lease.fence.org_id, asyncio.Semaphore(_MAX_CALLS_PER_ORG))
        self._approval_mode = approval_mode
        self._approval_timeout_seconds = approval_timeout_seconds or 0
        # A node that is retried makes its call again, perhaps while the first is still in flight.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def submit(self, request: Request, signature: Signature, origin: Origin, step: int) -> Future[Any]:
        """From any thread. The future has the result, or `EffectRejected`, `CallPaused` or `Stop`. Do not cancel it."""
        call = EffectCall(request, start_record(request, step), self._attempt)
        outcome = self._attempt.run_api.loop.submit(self._guard(call, signature, origin))
        self.in_flight.add(outcome)
        outcome.add_done_callback(self.in_flight.discard)
        return outcome

    async def wait_for_calls(self) -> None:
        """Their time-outs bound this."""
        while in_flight := [asyncio.wrap_future(call) for call in self.in_flight.copy() if not call.done()]:
            await asyncio.shield(asyncio.gather(*in_flight, return_exceptions=True))

    async def _guard(self, call: EffectCall, signature: Signature, origin: Origin) -> Any:
        identity = await self._identify(signature, origin)
        call.record.call_id = identity.call_id
        try:
            async with self._slots:
                result = await self._perform_as_approved(call, signature, identity)
            return Noted(result, _note_of_change(call)) if call.approved_args_json else result
        except NotPerformed as refusal:
            reason = f"{_note_of_change(call)} {refusal.reason}" if call.approved_args_json else refusal.reason
            raise EffectRejected(reason) from None
        except Stop as stop:
            # A call that would give the run up while another is paused may be waiting for that very call.
            if isinstance(stop.outcome, Paused) or (isinstance(stop.outcome, Released) and self.paused_calls):
                self.paused_calls.add(call.record.call_id)
                raise CallPaused(call.record.call_id) from None
            self._attempt.stop.request(stop.outcome)
            raise

    async def _identify(self, signature: Signature, origin: Origin) -> Identity:
        try:
            await self._lineage.recall(signature.tool)
        except Stop as stop:
            self._attempt.stop.request(stop.outcome)
        patience_ends = time.monotonic() + _IDENTIFY_SECONDS
        while not self._attempt.stop.outcome:
            if identity := self._calls.identify(signature, origin, can_wait=time.monotonic() < patience_ends):
                return identity
            await asyncio.sleep(_POLL_SECONDS)
        raise Stop(self._attempt.stop.outcome)

    async def _perform_as_approved(self, call: EffectCall, signature: Signature, identity: Identity) -> Any:
        """A call keeps its identity when an approver changes its arguments, but is admitted afresh."""
        key = self._lineage.key_of(signature, identity)
        while True:
            try:
                return await self._perform(call, signature, identity, key)
            except ArgsChanged as changed:
                asked = Claim(args_digest=signature.format_1_digest, exact_args_digest=signature.args_digest)
                await call.take_args(changed.args_json, asked)
                signature = Signature.of(call.request)

    async def _perform(self, call: EffectCall, signature: Signature, identity: Identity, lineage_key: bytes) -> Any:
        try:
            claim = await admit(call.request, self._approval_mode, call.run_option)
        except NotPerformed as refusal:
            if refusal.__cause__ is not None:
                report_failure("an effect's option failed", refusal.__cause__, tool=call.request.name)
            async with self._locks[call.record.call_id]:
                return await call.recall(refusal)
        claim.args_digest, claim.exact_args_digest = signature.format_1_digest, signature.args_digest
        claim.exact_key_digest, claim.may_repeat = claim.exact_key_digest or lineage_key, identity.may_repeat
        claim.ordinal = identity.ordinal if self._attempt.lease.has_history else 0
        self._lineage.require_approval_if_left_behind(claim, signature)
        claim.approval_timeout_seconds = self._approval_timeout_seconds
        while True:
            try:
                async with self._locks[call.record.call_id]:
                    return await call.perform(claim)
            except ClaimedBefore as earlier:
                call.record.call_id = earlier.call_id


def _note_of_change(call: EffectCall) -> str:
    return f"An approver changed the arguments of this call to {call.record.args_json}."

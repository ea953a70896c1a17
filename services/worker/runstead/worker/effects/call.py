"""One call of an effect, from its claim to its outcome. `docs/effects.md` has the table that this follows."""

import asyncio
import dataclasses
import functools
import json
import time
from collections.abc import Callable
from typing import Any, NoReturn

import structlog
from prometheus_client import Counter

from runstead.internal.notifier import is_set_within
from runstead.internal.v1.commit_pb2 import Fact
from runstead.internal.v1.effect_pb2 import Claim, EffectOutcome, Verdict, VerdictKind
from runstead.sdk import NOT_HAPPENED, Call, EffectRejected
from runstead.sdk._tool import Request
from runstead.v1.trace_pb2 import CallStatus, ToolCall
from runstead.worker import fault_points
from runstead.worker.effects import functions
from runstead.worker.effects.admission import NotPerformed
from runstead.worker.effects.functions import Raised, Returned
from runstead.worker.journal import Journal
from runstead.worker.sanitize import bounded_json, describe, error_text
from runstead.worker.stops import Cancel, LeaseLost, Pause, Release

log = structlog.get_logger()

TRIES = Counter("runstead_effect_tries", "Times that an effect's function was called.", ["outcome"])

MAX_TRIES = 4
MAX_RESULT_BYTES = 256 * 1024
_FIRST_BACKOFF_SECONDS = 0.25
_POLL_SECONDS = 0.1
# A longer wait is spent in the queue, where it holds no slot.
_MAX_WAIT_SECONDS = 2
_MAX_RELEASE_SECONDS = 60


@dataclasses.dataclass
class ClaimedBefore(Exception):
    """The node ran again and spelt the same call differently. It must go on under the name that it had."""

    call_id: str


@dataclasses.dataclass
class EffectCall:
    request: Request
    record: ToolCall
    caller: Call
    journal: Journal
    holds_lease: Callable[[], bool]
    # Set when the attempt is ending: a try in flight finishes, and no other starts.
    closing: asyncio.Event
    # The call is a whole step, so its result is committed with the step's checkpoint.
    is_lone: bool
    # Whether an earlier try may have happened.
    _in_doubt: bool = False
    _started: float = dataclasses.field(default_factory=time.monotonic)

    async def perform(self, claim: Claim) -> Any:
        """Return the result, or raise `NotPerformed` or a `Stop`."""
        claim.call.CopyFrom(self.record)
        fault_points.reach("before_intent", self.caller.org_id)
        while True:
            verdict = await self._claim(claim)
            if verdict.idempotency_key:
                self.record.idempotency_key = verdict.idempotency_key
                self.caller = dataclasses.replace(self.caller, idempotency_key=verdict.idempotency_key)
            match verdict.kind:
                case VerdictKind.VERDICT_KIND_GO:
                    may_arrive_until = time.monotonic() + self.request.policy.timeout_seconds
                    outcome = await self._try()
                case VerdictKind.VERDICT_KIND_IN_DOUBT:
                    may_arrive_until = time.monotonic() + verdict.wait_seconds
                    outcome = Raised(RuntimeError("its worker was lost during the call"))
                case _:
                    return self._conclude(verdict)

            if isinstance(outcome, Raised):
                self._in_doubt = True
                outcome = await self._reconcile(may_arrive_until) or outcome
            if isinstance(outcome, Returned):
                return await self._happened(outcome.value)
            may_repeat = self.request.policy.idempotent or not self._in_doubt
            if may_repeat and verdict.tries < MAX_TRIES and not isinstance(outcome.error, EffectRejected):
                await is_set_within(self.closing, _FIRST_BACKOFF_SECONDS * 2 ** (verdict.tries - 1))
                claim.retry_after_try = verdict.tries
            else:
                self.journal.add(self._outcome(doubt=describe(outcome.error)))
                claim.retry_after_try = 0  # this claim is told to pause

    async def recall(self, refusal: NotPerformed) -> Any:
        """For a call that is not admitted. If its node has made it before, that outcome stands all the same."""
        verdict = await self._claim(Claim(call=self.record, look_up_only=True))
        if verdict.kind == VerdictKind.VERDICT_KIND_NOT_MADE:
            raise self._not_performed(refusal.status, refusal.reason)
        self.record.idempotency_key = verdict.idempotency_key
        return self._conclude(verdict)

    def end(
        self, status: CallStatus.ValueType, *outcome: Fact, result_json: str = "", error: str | None = None
    ) -> None:
        """Report how the call ended, in one commit with what became of its effect."""
        latency_ms = round((time.monotonic() - self._started) * 1000)
        self.record.MergeFrom(ToolCall(status=status, result_json=result_json, error=error, latency_ms=latency_ms))
        self.journal.add(*outcome, Fact(tool_call=self.record))

    async def _claim(self, claim: Claim) -> Verdict:
        patience_ends = time.monotonic() + _MAX_WAIT_SECONDS
        while True:
            if self.closing.is_set():
                raise Release("stopping")
            verdict = await self.journal.claim(claim)
            if verdict.kind != VerdictKind.VERDICT_KIND_WAIT:
                return verdict
            if time.monotonic() + verdict.wait_seconds >= patience_ends:
                backoff_seconds = min(2 ** min(self.journal.fence.attempt - 1, 10), _MAX_RELEASE_SECONDS)
                raise Release("effect_in_flight", min(verdict.wait_seconds, _MAX_RELEASE_SECONDS) or backoff_seconds)
            await is_set_within(self.closing, verdict.wait_seconds or _POLL_SECONDS)

    def _conclude(self, verdict: Verdict) -> Any:
        match verdict.kind:
            case VerdictKind.VERDICT_KIND_RECORDED:
                self.end(CallStatus.CALL_STATUS_SUCCEEDED, result_json=verdict.result_json)
                return json.loads(verdict.result_json or "null")
            case VerdictKind.VERDICT_KIND_CLAIMED_BEFORE:
                raise ClaimedBefore(verdict.call_id)
            case VerdictKind.VERDICT_KIND_PAUSE:
                raise Pause
            case VerdictKind.VERDICT_KIND_CANCELLED:
                raise Cancel
            case VerdictKind.VERDICT_KIND_REFUSED:
                raise self._not_performed(CallStatus.CALL_STATUS_FAILED, verdict.message)
            case VerdictKind.VERDICT_KIND_DECLINED:
                reason = f"The approval was rejected, so this was not done. {verdict.message}".rstrip()
                raise self._not_performed(CallStatus.CALL_STATUS_REJECTED, reason)
            case VerdictKind.VERDICT_KIND_CONFLICT:
                reason = "This was not done: it conflicts with an earlier call for the same thing with other arguments."
                raise self._not_performed(CallStatus.CALL_STATUS_FAILED, reason)
        raise Release("unknown_verdict", _MAX_RELEASE_SECONDS)  # run-api is newer than this worker

    async def _try(self) -> Returned | Raised:
        fault_points.reach("after_intent", self.caller.org_id)
        if not self.holds_lease():  # as after a freeze, when another worker may have taken over
            raise LeaseLost
        outcome = await functions.run(self.request.perform, self.caller, self.request.policy.timeout_seconds)
        fault_points.reach("after_effect", self.caller.org_id)
        if isinstance(outcome, Returned):
            TRIES.labels("succeeded").inc()
        elif isinstance(outcome.error, EffectRejected):
            TRIES.labels("rejected").inc()
            if not self._in_doubt:  # otherwise it says nothing about the earlier try
                await self._refused(outcome.error)
        else:
            TRIES.labels("unanswered").inc()
            log.warning("a try of an effect failed", tool=self.request.name, exc_info=outcome.error)
        return outcome

    async def _refused(self, rejection: EffectRejected) -> NoReturn:
        reason = error_text(str(rejection)) or "The receiver refused."
        refused = self._not_performed(CallStatus.CALL_STATUS_FAILED, reason, self._outcome(refusal=reason))
        await self.journal.commit()
        raise refused

    async def _reconcile(self, may_arrive_until: float) -> Returned | None:
        """Return the result if the receiver has it. If it surely has none, nothing is in doubt any more."""
        policy = self.request.policy
        if policy.reconcile is None:
            return None
        while True:
            too_early = time.monotonic() < may_arrive_until
            ask = functools.partial(policy.reconcile, **self.request.args)
            finding = await functions.run(ask, self.caller, policy.timeout_seconds)
            if isinstance(finding, Raised):
                log.warning("reconcile failed", tool=self.request.name, exc_info=finding.error)
                return None
            if finding.value is not NOT_HAPPENED:
                return None if finding.value is None else finding
            if not too_early:
                self._in_doubt = False
                return None
            if policy.idempotent:  # a request that is still on its way can do no harm
                return None
            wait_seconds = may_arrive_until - time.monotonic()
            if wait_seconds > _MAX_WAIT_SECONDS or await is_set_within(self.closing, wait_seconds):
                raise Release("effect_in_doubt", wait_seconds)

    async def _happened(self, result: object) -> Any:
        result_json = bounded_json(result, MAX_RESULT_BYTES)
        self.end(CallStatus.CALL_STATUS_SUCCEEDED, self._outcome(result_json=result_json), result_json=result_json)
        if not self.is_lone:
            await self.journal.commit()
        # What a later attempt would read from the ledger, so that a crash changes nothing for the graph.
        return json.loads(result_json)

    def _not_performed(self, status: CallStatus.ValueType, reason: str, *outcome: Fact) -> NotPerformed:
        self.end(status, *outcome, error=reason)
        return NotPerformed(status, reason)

    def _outcome(self, **outcome: str) -> Fact:
        return Fact(effect=EffectOutcome(call_id=self.record.call_id, **outcome))

"""Whether an effect may be called now: it is looked up, approved, and then claimed."""

import uuid
from datetime import timedelta

from runstead.internal.limits import invalid
from runstead.internal.v1 import effect_pb2 as api
from runstead.run_api.calls.amend import amend_tool_call
from runstead.run_api.calls.record import record_tool_call
from runstead.run_api.decisions.questions import ask, find_approval
from runstead.run_api.effects.book import Book, Effect, State
from runstead.run_api.effects.outcomes import ask_whether_it_happened, record_outcome
from runstead.run_api.ledger import Change, LockedRun
from runstead.v1 import trace_pb2 as trace


class Judge:
    """Answers one claim."""

    def __init__(self, change: Change, book: Book, run: LockedRun, claim: api.Claim) -> None:
        self._change = change
        self._book = book
        self._run = run
        self._claim = claim
        self._call = claim.call

    async def verdict(self) -> api.Verdict:
        if self._run.is_replay:
            raise invalid("a replay calls no effect")
        own = self._book.of_call(self._run.run_id, self._call.call_id)
        if self._claim.look_up_only:
            return await self._look_up(own)
        if own:
            return await self._about_own(own)
        holder = self._book.holder_of(self._run.org_id, self._call.name, self._claim.key_digest)
        if holder and not (holder.status == State.CLEARED and holder.run_has_ended):
            return await self._about_holder(holder)
        return await self._about_new(abandoned=holder)

    async def _look_up(self, effect: Effect | None) -> api.Verdict:
        """A model that is told "not done" of a call that was done will ask for it again."""
        if effect is None or effect.status == State.CLEARED:
            return api.Verdict(kind=api.VERDICT_KIND_NOT_MADE)
        lost = api.EffectOutcome(call_id=effect.call_id, doubt="its worker was lost, and it may not be tried again")
        await record_outcome(self._change, self._book, self._run, lost)  # only if it has no outcome yet
        return await self._about_own(effect)

    async def _about_own(self, effect: Effect) -> api.Verdict:
        """This very call has been claimed before."""
        if effect.status == State.SUCCEEDED:
            return self._say(api.VERDICT_KIND_RECORDED, effect)
        if effect.status == State.REFUSED:
            return self._say(api.VERDICT_KIND_REFUSED, effect)
        if effect.status == State.UNKNOWN:
            return await self._pause_on(effect)
        if effect.args_digest != self._claim.args_digest:  # new code has filled in other defaults
            return api.Verdict(kind=api.VERDICT_KIND_CONFLICT)
        if (effect.attempt, effect.commit_number) == (self._run.attempt, self._run.last_commit):
            return self._say(api.VERDICT_KIND_GO, effect)  # the reply to this commit was lost
        if self._run.cancel_requested:
            return self._say(api.VERDICT_KIND_CANCELLED, effect)
        if effect.status == State.IN_FLIGHT and self._claim.retry_after_try != effect.tries:
            return self._say(api.VERDICT_KIND_IN_DOUBT, effect)
        if effect.status == State.CLEARED and effect.try_deadline > self._change.now:
            return self._say(api.VERDICT_KIND_WAIT, effect)
        return self._start_try(effect)

    async def _about_holder(self, holder: Effect) -> api.Verdict:
        """Another call has the business key."""
        if holder.args_digest != self._claim.args_digest:
            return api.Verdict(kind=api.VERDICT_KIND_CONFLICT)
        if holder.status == State.SUCCEEDED:
            return self._say(api.VERDICT_KIND_RECORDED, holder)
        if holder.run_id == self._run.run_id and holder.attempt < self._run.attempt:  # it would wait for itself
            await amend_tool_call(self._change, self._run.key, self._call.call_id, "abandoned")  # if it had a row
            return api.Verdict(kind=api.VERDICT_KIND_CLAIMED_BEFORE, call_id=holder.call_id)
        if self._run.cancel_requested:
            return api.Verdict(kind=api.VERDICT_KIND_CANCELLED)
        if holder.status == State.UNKNOWN:
            return await self._pause_on(holder)
        return api.Verdict(kind=api.VERDICT_KIND_WAIT)

    async def _about_new(self, abandoned: Effect | None) -> api.Verdict:
        """The key is free, or its holder did not happen and has no run left to try again."""
        if self._run.cancel_requested:
            return api.Verdict(kind=api.VERDICT_KIND_CANCELLED)

        # An approval that was once asked for stays binding, even if new code would not ask.
        approval = await find_approval(self._change, self._run, self._call.call_id)
        if approval and approval["args_digest"] != self._claim.args_digest:
            return api.Verdict(kind=api.VERDICT_KIND_CONFLICT)
        if approval and approval["decision"] == "reject":
            return api.Verdict(kind=api.VERDICT_KIND_DECLINED, message=approval["comment"])
        is_undecided = approval is not None and approval["decision"] is None
        if is_undecided or (approval is None and self._claim.needs_approval):
            return await self._pause_for_approval()

        # Not random, so that a call which is made again after a restore from a backup has the key that it had.
        name = f"{self._call.call_id} {self._claim.args_digest.hex()}"
        idempotency_key = str(uuid.uuid5(uuid.UUID(self._run.run_id), name))
        if abandoned:
            if abandoned.try_deadline > self._change.now:
                return self._say(api.VERDICT_KIND_WAIT, abandoned)
            if abandoned.args_digest == self._claim.args_digest:
                idempotency_key = abandoned.idempotency_key  # in case the person was wrong
            abandoned.status = State.REFUSED
            self._book.save(abandoned)
        return self._start_try(self._new_effect(idempotency_key, approval["decided_by"] if approval else None))

    def _new_effect(self, idempotency_key: str, approved_by: str | None) -> Effect:
        return Effect(
            org_id=self._run.org_id,
            run_id=self._run.run_id,
            call_id=self._call.call_id,
            tool=self._call.name,
            key_digest=self._claim.key_digest or None,
            args_digest=self._claim.args_digest,
            args_json=self._call.args_json,
            idempotency_key=idempotency_key,
            approved_by=approved_by,
            status=State.CLEARED,
            tries=0,
            attempt=0,
            commit_number=0,
            try_deadline=self._change.now,
        )

    def _start_try(self, effect: Effect) -> api.Verdict:
        if effect.status != State.IN_FLIGHT:
            self._run.effects_in_flight += 1
        effect.status, effect.reason = State.IN_FLIGHT, None
        effect.tries += 1
        effect.attempt, effect.commit_number = self._run.attempt, self._run.last_commit
        effect.try_deadline = self._change.now + timedelta(seconds=self._claim.timeout_seconds)
        self._book.save(effect)
        self._record_call(trace.CALL_STATUS_RUNNING, effect.idempotency_key)
        return self._say(api.VERDICT_KIND_GO, effect)

    async def _pause_for_approval(self) -> api.Verdict:
        timeout = timedelta(seconds=self._claim.approval_timeout_seconds)
        await ask(
            self._change,
            self._run,
            "approval",
            self._call.call_id,
            tool=self._call.name,
            args_json=self._call.args_json,
            args_digest=self._claim.args_digest,
            expires_at=self._change.now + timeout if timeout else None,
        )
        self._record_call(trace.CALL_STATUS_WAITING)
        return api.Verdict(kind=api.VERDICT_KIND_PAUSE)

    async def _pause_on(self, effect: Effect) -> api.Verdict:
        await ask_whether_it_happened(self._change, self._run, self._call.call_id, effect)
        self._record_call(trace.CALL_STATUS_UNKNOWN, effect.idempotency_key)
        return self._say(api.VERDICT_KIND_PAUSE, effect)

    def _record_call(self, status: trace.CallStatus.ValueType, idempotency_key: str | None = None) -> None:
        call = trace.ToolCall()
        call.CopyFrom(self._call)
        call.MergeFrom(trace.ToolCall(status=status, effect=True, idempotency_key=idempotency_key))
        record_tool_call(self._change, self._run, call)

    def _say(self, kind: api.VerdictKind.ValueType, effect: Effect) -> api.Verdict:
        return api.Verdict(
            kind=kind,
            idempotency_key=effect.idempotency_key,
            tries=effect.tries,
            result_json=effect.result_json or "",
            message=effect.reason or "",
            wait_seconds=max((effect.try_deadline - self._change.now).total_seconds(), 0),
        )

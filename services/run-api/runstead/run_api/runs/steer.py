"""Cancelling a run, and deciding what it waits for."""

import json

from runstead.internal.identity import Caller, Role
from runstead.internal.limits import check_text, invalid, parse_json
from runstead.internal.postgres import Row
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.endings import transitions
from runstead.run_api.endings.settle import Decision, settle
from runstead.run_api.ledger import FINAL, Change, LockedRun, RunKey, Status
from runstead.run_api.ledger.ids import parse_id
from runstead.run_api.runs.access import lock_readable, require_owner
from runstead.run_api.waits.questions import DECISION, find_question, has_expired, runs_sharing
from runstead.v1.event_pb2 import RunCancelRequested
from runstead.v1.run_service_pb2 import ResumeRunRequest

_MAX_COMMENT_CHARS = 4000
_DECISIONS = {"approval": ("approve", "reject"), "unknown_effect": ("happened", "not_happened"), "input": ("answer",)}


async def cancel_run(change: Change, caller: Caller, key: RunKey) -> None:
    run = await lock_readable(change, caller, key)
    require_owner(caller, run, "cancel it")
    if run.status in FINAL or run.cancel_requested:
        return
    run.cancel_requested = True
    change.emit(run, RunCancelRequested(requested_by=caller.subject))
    change.audit(run, caller.subject, "run.cancel_requested", {"status": run.status})
    if run.status == Status.RUNNING:
        change.cancels.run_ids.append(run.run_id)
    else:
        await transitions.cancel(change, run)


async def resume_run(change: Change, caller: Caller, key: RunKey, request: ResumeRunRequest) -> None:
    decision = _parse_decision(caller, request)
    pending_id = parse_id("pending_id", request.pending_id, Code.PENDING_NOT_FOUND)
    # All at once and so in order, or decisions that come through different runs would deadlock.
    await change.lock([key, *await runs_sharing(change, key, pending_id)])
    run = await lock_readable(change, caller, key)
    question = await find_question(change.sql, key, pending_id)
    if question is None:
        raise Refusal(Code.PENDING_NOT_FOUND, "there is nothing with that pending_id")
    await _check_may_decide(change, caller, run, question)

    if question["decision"]:
        if question["decision"] == decision.choice and _value(question["value_json"]) == _value(decision.value_json):
            return
        raise _conflict(f"it has already been decided: {question['decision']}")
    if question["closed_at"] or (run.cancel_requested and question["kind"] != "unknown_effect"):
        raise _conflict("the run was cancelled or has ended before this decision")
    if has_expired(question, change.now):
        raise _conflict("the approval has expired, and counts as rejected")
    if decision.choice not in (allowed := _DECISIONS[question["kind"]]):
        raise invalid(f"a pending {question['kind']} takes the decision {' or '.join(allowed)}")
    await settle(change, run, question, decision)


def _parse_decision(caller: Caller, request: ResumeRunRequest) -> Decision:
    if not (choice := DECISION.name(request.decision)):
        raise invalid(f"decision must be one of {', '.join(DECISION.all)}")
    if choice == "answer" and not request.value_json:
        raise invalid("an answer needs a value")
    if (
        request.value_json
        and parse_json("value", request.value_json) is not None
        and choice not in ("answer", "happened")
    ):
        raise invalid(f"{choice} takes no value; an approval is for the call exactly as it was asked")
    value_json = "" if request.value_json == "null" and choice != "answer" else request.value_json
    return Decision(choice, caller.subject, value_json, check_text("comment", request.comment, _MAX_COMMENT_CHARS))


async def _check_may_decide(change: Change, caller: Caller, run: LockedRun, question: Row) -> None:
    if question["kind"] == "input":
        require_owner(caller, run, "answer its questions")
        return
    caller.require(f"deciding an {question['kind']}", Role.APPROVER)
    # A run that waits for another's unknown effect must not be a way round the rule for that other's creator.
    owner = RunKey(run.org_id, question["effect_run_id"] or run.run_id)
    if caller.subject in (run.created_by, (await change.lock([owner]))[owner].created_by):
        raise Refusal(Code.FORBIDDEN, "nobody decides on a run that they created")


def _value(text: str | None) -> str:
    return json.dumps(json.loads(text or "null"), sort_keys=True)


def _conflict(detail: str) -> Refusal:
    return Refusal(Code.DECISION_CONFLICT, detail)

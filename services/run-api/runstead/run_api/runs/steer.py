"""Cancelling a run, and deciding what it waits for."""

import dataclasses
import json

from sqlalchemy import select

from runstead.internal.identity import Caller, Role
from runstead.internal.limits import check_text, invalid, parse_json
from runstead.internal.postgres import Query, Row
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.endings import transitions
from runstead.run_api.endings.settle import Decision, settle
from runstead.run_api.ledger import FINAL, Change, LockedRun, RunKey
from runstead.run_api.ledger.ids import parse_id
from runstead.run_api.ledger.tables import agent_runs, of_thread, run_key
from runstead.run_api.ledger.threads import Thread
from runstead.run_api.runs.access import lock_readable, require_owner
from runstead.run_api.runs.arguments import check_changed_args
from runstead.run_api.waits.questions import DECISION, runs_sharing
from runstead.run_api.waits.rows import find_wait, is_due
from runstead.v1.run_service_pb2 import ResumeRunRequest

_MAX_COMMENT_CHARS = 4000
_DECISIONS = {"approval": ("approve", "reject"), "unknown_effect": ("happened", "not_happened"), "input": ("answer",)}

# Newest first, so that the end of one does not enqueue the next.
_UNFINISHED = Query(
    select(*run_key(agent_runs))
    .where(of_thread(agent_runs), agent_runs.c.finished_at.is_(None))
    .order_by(agent_runs.c.run_id.desc())
)


async def cancel_run(change: Change, caller: Caller, key: RunKey, *, roll_back: bool) -> None:
    run = await lock_readable(change, caller, key)
    require_owner(caller, run, "cancel it")
    await transitions.request_cancel(change, run, caller.subject, roll_back=roll_back)


async def lock_unfinished(change: Change, thread: Thread) -> list[LockedRun]:
    """The thread's runs that have not ended, in the order in which to cancel them."""
    rows = await change.sql.fetch(_UNFINISHED, org_id=thread.org_id, thread_key=thread.thread_key)
    return [run for run in (await change.lock([RunKey(*row) for row in rows])).values() if run.status not in FINAL]


async def resume_run(change: Change, caller: Caller, key: RunKey, request: ResumeRunRequest) -> None:
    decision = _parse_decision(caller, request)
    pending_id = parse_id("pending_id", request.pending_id, Code.PENDING_NOT_FOUND)
    # All at once and so in order, or decisions that come through different runs would deadlock.
    await change.lock([key, *await runs_sharing(change, key, pending_id)])
    run = await lock_readable(change, caller, key)
    question = await find_wait(change.sql, key, pending_id)
    if question is None or question["kind"] not in _DECISIONS:
        raise Refusal(Code.PENDING_NOT_FOUND, "there is nothing with that pending_id")
    await _check_may_decide(change, caller, run, question)
    if _value(decision.args_json) == _value(question["args_json"]):
        decision = dataclasses.replace(decision, args_json="")

    if question["decision"]:
        made = question["decision"], _value(question["value_json"]), _value(question["approved_args_json"])
        if made == (decision.choice, _value(decision.value_json), _value(decision.args_json)):
            return
        raise _conflict(f"it has already been decided: {question['decision']}")
    if question["closed_at"] or (run.cancel_requested and question["kind"] != "unknown_effect"):
        raise _conflict("the run was cancelled or has ended before this decision")
    if is_due(question, change.now):
        is_approval = question["kind"] == "approval"
        raise _conflict(
            "the approval has expired, and counts as rejected" if is_approval else "the question has expired"
        )
    if decision.choice not in (allowed := _DECISIONS[question["kind"]]):
        raise invalid(f"a pending {question['kind']} takes the decision {' or '.join(allowed)}")
    if decision.args_json:
        check_changed_args(decision.args_json, question["args_schema_json"])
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
        raise invalid(f"{choice} takes no value; to approve a call with other arguments, send them as args")
    args = parse_json("args", request.args_json or "null")
    if args is not None and not (choice == "approve" and isinstance(args, dict)):
        raise invalid("args must be an object, and goes only with approve")
    comment = check_text("comment", request.comment, _MAX_COMMENT_CHARS)
    value_json = "" if request.value_json == "null" and choice != "answer" else request.value_json
    return Decision(choice, caller.subject, value_json, comment, "" if args is None else request.args_json)


async def _check_may_decide(change: Change, caller: Caller, run: LockedRun, question: Row) -> None:
    if question["kind"] == "input" and not question["is_for_approver"]:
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

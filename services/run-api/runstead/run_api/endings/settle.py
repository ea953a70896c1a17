"""Records a decision, and resumes whatever waited for it."""

from dataclasses import dataclass

from runstead.internal.postgres import Row
from runstead.run_api.calls.amend import amend_tool_calls
from runstead.run_api.effects.outcomes import describe_call
from runstead.run_api.effects.rows import EffectStatus, LockedEffects, Wanted
from runstead.run_api.endings.transitions import resume_if_settled
from runstead.run_api.ledger import Change, LockedRun, RunKey
from runstead.run_api.waits.questions import change_args, close_question, questions_about_effect

_AUDITED_AS = {
    "approve": "approval.granted",
    "reject": "approval.rejected",
    "happened": "effect.happened",
    "not_happened": "effect.not_happened",
    "answer": "question.answered",
}


@dataclass(frozen=True)
class Decision:
    choice: str  # a name of the enum `Decision` in run.proto
    decided_by: str
    value_json: str = ""
    comment: str = ""
    args_json: str = ""  # for an approval with other arguments than were asked about


async def settle(change: Change, run: LockedRun, question: Row, decision: Decision) -> None:
    questions = await _settle_effect(change, question, decision) if question["kind"] == "unknown_effect" else [question]
    runs = await change.lock([RunKey(run.org_id, one["run_id"]) for one in questions])
    for one in questions:
        waiter = runs[RunKey(run.org_id, one["run_id"])]
        close_question(change, waiter, one, decision.choice, decision.decided_by, decision.value_json, decision.comment)
        details = describe_call(one["tool"], one["args_json"]) if one["tool"] else {}
        if decision.args_json:
            await change_args(change, waiter, one, decision.args_json)
            details |= describe_call(one["tool"], decision.args_json, field="approved_args")
        details |= {
            "pending_id": one["pending_id"],
            "decision": decision.choice,
            "comment": decision.comment or None,
        }
        change.audit(waiter, decision.decided_by, _AUDITED_AS[decision.choice], details)
        await resume_if_settled(change, waiter)


async def _settle_effect(change: Change, question: Row, decision: Decision) -> list[Row]:
    """Returns every run's question about the effect, since one decision answers them all."""
    owner, call_id = RunKey(question["org_id"], question["effect_run_id"]), question["effect_call_id"]
    effects = await LockedEffects.lock(change, [Wanted(*owner, call_id)])
    effect = effects.of_call(owner.run_id, call_id)
    assert effect is not None
    if decision.choice == "happened":
        effect.status, effect.reason = EffectStatus.SUCCEEDED, None
        effect.result_json = decision.value_json or effect.result_json or "null"
        await amend_tool_calls(change, owner, [call_id], "succeeded", effect.result_json)
    else:
        effect.status, effect.result_json = EffectStatus.CLEARED, None
        await amend_tool_calls(change, owner, [call_id], "abandoned")
    effects.save(effect)
    return await questions_about_effect(change, owner, call_id)

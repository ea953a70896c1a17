"""Shows what a run needs of a person as interrupts, and reads a `resume` value as decisions on those."""

import hashlib
import re
from collections.abc import Collection, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from runstead.gateway.langgraph.fields import Object, Text, raw
from runstead.internal.limits import dump_json, invalid
from runstead.v1 import run_pb2
from runstead.v1.graph_pb2 import Interrupt
from runstead.v1.run_pb2 import Pending
from runstead.v1.run_service_pb2 import ResumeRunRequest

_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")


class _Action(BaseModel):
    name: str | None = None
    args: Object


class _Review(BaseModel):
    type: Literal["approve", "edit", "reject"]
    edited_action: _Action | None = None
    message: Text = ""


class _Reviews(BaseModel):
    """The answer that LangChain's human-in-the-loop middleware takes, and so the one that its front ends send."""

    decisions: list[_Review]


class _Finding(BaseModel):
    decision: Literal["happened", "not_happened"]
    value: Any = None
    comment: str = ""


def show_interrupt(interrupt: Interrupt) -> Object:
    schema = {"response_schema": raw(interrupt.response_schema_json)} if interrupt.response_schema_json else {}
    return {"id": interrupt.interrupt_id, "value": raw(interrupt.value_json), **schema}


def show_effects(pending: Sequence[Pending]) -> list[Object]:
    """The interrupts that the ledger adds to the graph's own."""
    return [
        {"id": interrupt_id, "value": _request_for_review(group) if _is_approval(group[0]) else _doubt(group[0])}
        for interrupt_id, group in _by_interrupt(pending).items()
        if group[0].kind != run_pb2.PENDING_KIND_INPUT
    ]


def show_pending(pending: Sequence[Pending]) -> list[Object]:
    """The graph's own interrupts, and then the ledger's. A breakpoint is neither."""
    own = [one for one in pending if one.kind == run_pb2.PENDING_KIND_INPUT and one.interrupt_id]
    return [{"id": one.interrupt_id, "value": raw(one.value_json)} for one in own] + show_effects(pending)


def has_effects(pending: Sequence[Pending]) -> bool:
    return any(one.kind != run_pb2.PENDING_KIND_INPUT for one in pending)


def decisions_for(pending: Sequence[Pending], resume: Any, *, strict: bool) -> list[ResumeRunRequest]:
    """Any request to go on passes a breakpoint. `resume` is one answer, answers by interrupt id, or None."""
    breakpoints = [one for one in pending if one.kind == run_pb2.PENDING_KIND_INPUT and not one.interrupt_id]
    passes = [_answer(one, True) for one in breakpoints]
    interrupts = _by_interrupt([one for one in pending if one not in breakpoints])
    if resume is None:
        return passes
    if strict:
        require_pending(resume, interrupts)
    if not _is_by_id(resume):
        if len(interrupts) > 1:
            raise HTTPException(400, "multiple interrupts are pending, so resume must map their ids to the answers")
        resume = dict.fromkeys(interrupts, resume)
    try:
        return passes + [one for id_, group in interrupts.items() if id_ in resume for one in _read(group, resume[id_])]
    except ValidationError as error:
        problem = error.errors()[0]
        raise invalid(f"resume.{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None


def require_pending(resume: Any, interrupt_ids: Collection[str]) -> None:
    """For `strict_resume`, which refuses an answer that would otherwise be ignored."""
    if _is_by_id(resume) and (unknown := resume.keys() - set(interrupt_ids)):
        raise HTTPException(400, f"the interrupt {min(unknown)} is not pending")
    if not interrupt_ids:
        raise HTTPException(400, "no interrupt is pending")


def _is_by_id(resume: Any) -> bool:
    return isinstance(resume, dict) and bool(resume) and all(map(_INTERRUPT_ID.fullmatch, resume))


def _by_interrupt(pending: Sequence[Pending]) -> dict[str, list[Pending]]:
    """All approvals make one interrupt. Its id covers them all, so an answer by id is for exactly the calls shown."""
    groups = {one.interrupt_id or _id_of([one]): [one] for one in pending if not _is_approval(one)}
    approvals = [one for one in pending if _is_approval(one)]
    return groups | ({_id_of(approvals): approvals} if approvals else {})


def _id_of(group: Sequence[Pending]) -> str:
    return hashlib.sha256(" ".join(one.pending_id for one in group).encode()).hexdigest()[:32]


def _is_approval(pending: Pending) -> bool:
    return pending.kind == run_pb2.PENDING_KIND_APPROVAL


def _request_for_review(approvals: Sequence[Pending]) -> Object:
    def action(approval: Pending) -> Object:
        reason = raw(approval.value_json) or "This call needs an approver who did not start the run."
        return {"name": approval.tool, "args": raw(approval.args_json), "description": reason}

    allowed = ["approve", "edit", "reject"]
    return {
        "action_requests": [action(one) for one in approvals],
        "review_configs": [{"action_name": one.tool, "allowed_decisions": allowed} for one in approvals],
    }


def _doubt(effect: Pending) -> Object:
    """This has a shape of its own, so that no front end offers "reject" and a person means "did not happen" by it."""
    return {
        "unknown_effect": {"name": effect.tool, "args": raw(effect.args_json), "key": effect.idempotency_key},
        "description": raw(effect.value_json) or "Nobody knows whether this call took effect. Ask its receiver.",
        "resume_with": [{"decision": "happened", "value": "its result"}, {"decision": "not_happened"}],
    }


def _read(group: Sequence[Pending], answer: Any) -> list[ResumeRunRequest]:
    first = group[0]
    if first.kind == run_pb2.PENDING_KIND_INPUT:
        return [_answer(first, answer)]
    if not _is_approval(first):
        finding = _Finding.model_validate(answer)
        happened = finding.decision == "happened"
        return [
            ResumeRunRequest(
                pending_id=first.pending_id,
                decision=run_pb2.DECISION_HAPPENED if happened else run_pb2.DECISION_NOT_HAPPENED,
                value_json="" if finding.value is None else dump_json(finding.value),
                comment=finding.comment,
            )
        ]
    reviews = _Reviews.model_validate(answer).decisions
    if len(reviews) != len(group):
        raise invalid(f"resume.decisions must have one decision for each of the {len(group)} action requests")
    return list(map(_review, group, reviews))


def _answer(question: Pending, value: Any) -> ResumeRunRequest:
    return ResumeRunRequest(
        pending_id=question.pending_id, decision=run_pb2.DECISION_ANSWER, value_json=dump_json(value)
    )


def _review(approval: Pending, review: _Review) -> ResumeRunRequest:
    decision = run_pb2.DECISION_REJECT if review.type == "reject" else run_pb2.DECISION_APPROVE
    request = ResumeRunRequest(pending_id=approval.pending_id, decision=decision, comment=review.message)
    if review.type == "edit":
        if review.edited_action is None or review.edited_action.name not in (None, approval.tool):
            raise invalid(
                f"an edit needs an edited_action with the args for {approval.tool}; it cannot change the tool"
            )
        request.args_json = dump_json(review.edited_action.args)
    return request

"""The rows of `decisions`. They change only under their run's lock."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, func, null, select
from sqlalchemy.dialects import postgresql

from runstead.internal.enum_names import EnumNames
from runstead.internal.postgres import BulkWrite, Query, Row, Transaction, bulk_update, for_each, matching
from runstead.run_api.ledger import FINAL, Change, LockedRun, RunKey
from runstead.run_api.ledger.tables import of_run, run_key
from runstead.run_api.waits.tables import decisions
from runstead.v1 import run_pb2
from runstead.v1.event_pb2 import DecisionRecorded

KIND = EnumNames(run_pb2.PendingKind.DESCRIPTOR)
DECISION = EnumNames(run_pb2.Decision.DESCRIPTOR)

_DETAILS = decisions.c[
    "tool",
    "args_json",
    "args_digest",
    "exact_args_digest",
    "question_json",
    "expires_at",
    "effect_run_id",
    "effect_call_id",
    "idempotency_key",
]
_IS_OPEN = decisions.c.closed_at.is_(None)
_SUBJECT = [*run_key(decisions), decisions.c.kind, decisions.c.subject]

_ASK = BulkWrite(
    [*_SUBJECT, *_DETAILS],
    lambda given: postgresql.insert(decisions).from_select(given.c.keys(), select(given)).on_conflict_do_nothing(),
    key=_SUBJECT,
    keeps_first=True,
)

_FIND = Query(select(decisions).where(matching(*decisions.primary_key)))

_SHARING = Query("""
    WITH owner AS (
        SELECT effect_run_id AS run_id, effect_call_id AS call_id FROM decisions
        WHERE org_id = :org_id AND run_id = :run_id AND pending_id = :pending_id
    )
    SELECT run_id FROM owner WHERE run_id IS NOT NULL
    UNION ALL
    SELECT run_id FROM decisions
    WHERE org_id = :org_id AND closed_at IS NULL AND effect_run_id = (SELECT run_id FROM owner)
      AND effect_call_id = (SELECT call_id FROM owner)
""")

# One probe for each call. Without the limit, the planner may make this a join that reads every approval.
_FIND_APPROVALS = Query("""
    SELECT approval.* FROM unnest(CAST(:call_ids AS text[])) AS call (call_id), LATERAL (
        SELECT subject, args_digest, exact_args_digest, decision, comment, decided_by FROM decisions
        WHERE org_id = :org_id AND run_id = :run_id AND kind = 'approval' AND subject = call.call_id LIMIT 1
    ) AS approval
""")

_UNUSED_APPROVAL = Query("""
    SELECT tool FROM decisions
    JOIN tool_calls AS call ON (call.org_id, call.run_id, call_id) = (decisions.org_id, decisions.run_id, subject)
    WHERE decisions.org_id = :org_id AND decisions.run_id = :run_id AND decision = 'approve' AND status = 'waiting'
    LIMIT 1
""")

_ABOUT_EFFECT = Query(
    select(decisions).where(matching(*decisions.c["org_id", "effect_run_id", "effect_call_id"]), _IS_OPEN)
)

_ANSWERS = Query(
    select(decisions.c.subject.label("key"), decisions.c.value_json)
    .where(of_run(decisions), decisions.c.decision == "answer")
    .order_by(decisions.c.created_at)
)

# Runs take turns, so that one with thousands of expired approvals does not keep the others waiting.
_EXPIRED = Query(
    select(*decisions.primary_key)
    .where(_IS_OPEN, decisions.c.expires_at < func.now())
    .order_by(func.row_number().over(partition_by=run_key(decisions)), decisions.c.expires_at)
    .limit(bindparam("limit"))
)

_CLOSE = bulk_update(decisions, list(decisions.c["closed_at", "decision", "value_json", "comment", "decided_by"]))
_WITHDRAW = Query(
    decisions.update()
    .where(of_run(decisions), _IS_OPEN, decisions.c.effect_run_id.is_distinct_from(decisions.c.run_id))
    .values(closed_at=bindparam("now"))
)

_ERASE = for_each(
    run_key(decisions),
    decisions.update()
    .where(~_IS_OPEN)
    .values(args_json=null(), question_json=null(), value_json=null(), comment=null()),
)


def ask(change: Change, run: LockedRun, kind: str, subject: str, **details: Any) -> None:
    """Open a question, unless the run has asked it already."""
    run.has_asked = True
    change.sql.defer(_ASK, **run.key._asdict(), kind=kind, subject=subject, **details)


async def find_question(transaction: Transaction, key: RunKey, pending_id: str) -> Row | None:
    return await transaction.first(_FIND, **key._asdict(), pending_id=pending_id)


async def runs_sharing(change: Change, key: RunKey, pending_id: str) -> list[RunKey]:
    """If the question is about an unknown effect: its owner, and the runs that wait on that. Needs no lock."""
    rows = await change.sql.fetch(_SHARING, **key._asdict(), pending_id=pending_id)
    return [RunKey(key.org_id, row["run_id"]) for row in rows]


async def find_approvals(change: Change, run: LockedRun, call_ids: Sequence[str]) -> dict[str, Row]:
    """The approvals that these calls have asked for, decided or not, by call id."""
    rows = await change.sql.fetch(_FIND_APPROVALS, **run.key._asdict(), call_ids=call_ids) if run.has_asked else []
    return {row["subject"]: row for row in rows}


async def find_unused_approval(change: Change, run: LockedRun) -> str | None:
    """The tool of a call that was approved, and that the graph has not come back to."""
    tool: str | None = await change.sql.scalar(_UNUSED_APPROVAL, **run.key._asdict())
    return tool


async def questions_about_effect(change: Change, owner: RunKey, call_id: str) -> list[Row]:
    return await change.sql.fetch(
        _ABOUT_EFFECT, org_id=owner.org_id, effect_run_id=owner.run_id, effect_call_id=call_id
    )


async def read_answers(change: Change, run: LockedRun) -> list[Row]:
    return await change.sql.fetch(_ANSWERS, **run.key._asdict()) if run.has_asked else []


async def find_expired(transaction: Transaction, limit: int) -> list[Row]:
    return await transaction.fetch(_EXPIRED, limit=limit)


def has_expired(question: Row, now: datetime) -> bool:
    return question["expires_at"] is not None and question["expires_at"] < now


def close(
    change: Change, run: LockedRun, question: Row, decision: str, decided_by: str, value_json: str, comment: str
) -> None:
    pending_id = question["pending_id"]
    change.sql.defer(
        _CLOSE,
        **run.key._asdict(),
        pending_id=pending_id,
        closed_at=change.now,
        decision=decision,
        value_json=value_json or None,
        comment=comment or None,
        decided_by=decided_by,
    )
    if run.status not in FINAL:  # nothing follows a final event
        event = DecisionRecorded(pending_id=pending_id, decision=DECISION.number(decision), decided_by=decided_by)
        change.emit(run, event)


async def withdraw_questions(change: Change, run: LockedRun) -> None:
    """Close what an ended run no longer needs. Its own unknown effects stay open: they still have their keys."""
    await change.sql.fetch(_WITHDRAW, **run.key._asdict(), now=change.now)


def erase_questions(transaction: Transaction, key: RunKey) -> None:
    """Remove the content of the run's closed questions."""
    transaction.defer(_ERASE, **key._asdict())

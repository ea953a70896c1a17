"""The rows of `decisions`. They change only under their run's lock."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from runstead.internal.enum_names import EnumNames
from runstead.internal.postgres import Query, Row, Transaction
from runstead.run_api.ledger import FINAL, Change, LockedRun, RunKey, key_columns
from runstead.v1 import run_pb2
from runstead.v1.event_pb2 import DecisionRecorded

KIND = EnumNames(run_pb2.PendingKind.DESCRIPTOR)
DECISION = EnumNames(run_pb2.Decision.DESCRIPTOR)

_DETAILS = ("tool", "args_json", "args_digest", "exact_args_digest", "question_json", "expires_at")
_EFFECT = ("effect_run_id", "effect_call_id", "idempotency_key")
_ASKED = ("org_id", "run_id", "kind", "subject", *_DETAILS, *_EFFECT)

_ASK = Query(f"""
    INSERT INTO decisions ({", ".join(_ASKED)}) VALUES ({", ".join(f":{name}" for name in _ASKED)})
    ON CONFLICT DO NOTHING
""")

_FIND = Query("SELECT * FROM decisions WHERE org_id = :org_id AND run_id = :run_id AND pending_id = :pending_id")

_SHARING = Query("""
    WITH owner AS (
        SELECT effect_run_id AS run_id FROM decisions
        WHERE org_id = :org_id AND run_id = :run_id AND pending_id = :pending_id
    )
    SELECT run_id::text FROM owner WHERE run_id IS NOT NULL
    UNION ALL
    SELECT run_id::text FROM decisions
    WHERE org_id = :org_id AND closed_at IS NULL AND effect_run_id = (SELECT run_id FROM owner)
""")

_FIND_APPROVAL = Query("""
    SELECT * FROM decisions WHERE org_id = :org_id AND run_id = :run_id AND kind = 'approval' AND subject = :call_id
""")

_UNUSED_APPROVAL = Query("""
    SELECT tool FROM decisions
    JOIN tool_calls AS call ON (call.org_id, call.run_id, call_id) = (decisions.org_id, decisions.run_id, subject)
    WHERE decisions.org_id = :org_id AND decisions.run_id = :run_id AND decision = 'approve' AND status = 'waiting'
    LIMIT 1
""")

_ABOUT_EFFECT = Query("""
    SELECT * FROM decisions
    WHERE org_id = :org_id AND effect_run_id = :run_id AND effect_call_id = :call_id AND closed_at IS NULL
""")

_OPEN = Query("""
    SELECT run_id::text, pending_id::text, kind, tool, args_json, question_json AS value_json, created_at, expires_at,
           idempotency_key::text
    FROM unnest(CAST(:org_ids AS text[]), CAST(:run_ids AS uuid[])) AS run (org_id, run_id)
    JOIN decisions USING (org_id, run_id) WHERE closed_at IS NULL ORDER BY created_at
""")

_ANSWERS = Query("""
    SELECT subject AS key, value_json FROM decisions
    WHERE org_id = :org_id AND run_id = :run_id AND decision = 'answer' ORDER BY created_at
""")

_EXPIRED = Query("""
    SELECT org_id, run_id::text, pending_id::text FROM decisions
    WHERE closed_at IS NULL AND expires_at < now() ORDER BY expires_at LIMIT :limit
""")

_CLOSE = Query("""
    UPDATE decisions
    SET closed_at = :now, decision = :decision, value_json = :value_json, comment = :comment, decided_by = :decided_by
    WHERE org_id = :org_id AND run_id = :run_id AND pending_id = :pending_id
""")

_WITHDRAW = Query("""
    UPDATE decisions SET closed_at = :now
    WHERE org_id = :org_id AND run_id = :run_id AND closed_at IS NULL AND effect_run_id IS DISTINCT FROM run_id
""")


async def ask(change: Change, run: LockedRun, kind: str, subject: str, **details: Any) -> None:
    """Open a question, unless the run has asked it already."""
    run.has_asked = True
    blank = dict.fromkeys((*_DETAILS, *_EFFECT))
    await change.sql.fetch(_ASK, **run.key._asdict(), kind=kind, subject=subject, **{**blank, **details})


async def find_question(change: Change, run: LockedRun, pending_id: str) -> Row | None:
    return await change.sql.first(_FIND, **run.key._asdict(), pending_id=pending_id)


async def runs_sharing(change: Change, key: RunKey, pending_id: str) -> list[RunKey]:
    """If the question is about an unknown effect: its owner, and the runs that wait on that. Needs no lock."""
    rows = await change.sql.fetch(_SHARING, **key._asdict(), pending_id=pending_id)
    return [RunKey(key.org_id, row["run_id"]) for row in rows]


async def find_approval(change: Change, run: LockedRun, call_id: str) -> Row | None:
    return await change.sql.first(_FIND_APPROVAL, **run.key._asdict(), call_id=call_id) if run.has_asked else None


async def find_unused_approval(change: Change, run: LockedRun) -> str | None:
    """The tool of a call that was approved, and that the graph has not come back to."""
    await change.sql.flush()
    tool: str | None = await change.sql.scalar(_UNUSED_APPROVAL, **run.key._asdict())
    return tool


async def questions_about_effect(change: Change, owner: RunKey, call_id: str) -> list[Row]:
    return await change.sql.fetch(_ABOUT_EFFECT, **owner._asdict(), call_id=call_id)


async def read_pending(transaction: Transaction, keys: Collection[RunKey]) -> dict[str, list[run_pb2.Pending]]:
    """The open questions, by run id."""
    pending: dict[str, list[run_pb2.Pending]] = {key.run_id: [] for key in keys}
    for row in await transaction.fetch(_OPEN, **key_columns(keys)) if keys else ():
        fields = {**row, "kind": KIND.number(row["kind"])}
        pending[fields.pop("run_id")].append(run_pb2.Pending(**fields))
    return pending


async def read_answers(change: Change, run: LockedRun) -> list[Row]:
    return await change.sql.fetch(_ANSWERS, **run.key._asdict()) if run.has_asked else []


async def find_expired(transaction: Transaction, limit: int) -> list[Row]:
    return await transaction.fetch(_EXPIRED, limit=limit)


def has_expired(question: Row, now: datetime) -> bool:
    return question["expires_at"] is not None and question["expires_at"] < now


async def close(
    change: Change, run: LockedRun, question: Row, decision: str, decided_by: str, value_json: str, comment: str
) -> None:
    pending_id = str(question["pending_id"])
    await change.sql.fetch(
        _CLOSE,
        **run.key._asdict(),
        pending_id=pending_id,
        now=change.now,
        decision=decision,
        value_json=value_json or None,
        comment=comment or None,
        decided_by=decided_by,
    )
    if run.status not in FINAL:  # nothing follows a final event
        event = DecisionRecorded(pending_id=pending_id, decision=DECISION.number(decision), decided_by=decided_by)
        change.emit(run, event)


async def withdraw_questions(change: Change, run: LockedRun) -> None:
    """Close what an ended run no longer needs. Its own unknown effects stay open: they still hold their keys."""
    await change.sql.fetch(_WITHDRAW, **run.key._asdict(), now=change.now)

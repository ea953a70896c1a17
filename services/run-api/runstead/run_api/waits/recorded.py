"""A replay asks nobody. Its graph's questions get the answers that the original got."""

from runstead.internal.identity import PLATFORM
from runstead.internal.postgres import Query
from runstead.run_api.ledger import Change, LockedRun
from runstead.run_api.waits.questions import close

_INPUTS = "FROM decisions WHERE org_id = :org_id AND kind = 'input'"

# A question that is asked several times gets the original's answers in their order.
_OPEN_WITH_ANSWERS = Query(f"""
    WITH asked AS (
        SELECT pending_id, closed_at, question_json::jsonb AS question,
               row_number() OVER (PARTITION BY question_json::jsonb ORDER BY created_at) AS time
        {_INPUTS} AND run_id = :run_id
    ), answered AS (
        SELECT value_json, decided_by, question_json::jsonb AS question,
               row_number() OVER (PARTITION BY question_json::jsonb ORDER BY created_at) AS time
        {_INPUTS} AND decision = 'answer'
        AND run_id = (SELECT replay_of FROM agent_runs WHERE org_id = :org_id AND run_id = :run_id)
    )
    SELECT pending_id, value_json, decided_by FROM asked LEFT JOIN answered USING (question, time)
    WHERE closed_at IS NULL
""")


async def answer_as_recorded(change: Change, replay: LockedRun) -> bool:
    """Returns whether the original has an answer to every open question."""
    questions = await change.sql.fetch(_OPEN_WITH_ANSWERS, **replay.key._asdict())
    if any(question["decided_by"] is None for question in questions):
        return False
    for question in questions:
        close(change, replay, question, "answer", PLATFORM, question["value_json"], "")
    return True

"""A replay asks nobody and takes no signal. Its graph's questions and waits end as the original's did."""

from runstead.internal.identity import PLATFORM
from runstead.internal.postgres import Query
from runstead.run_api.ledger import Change, LockedRun
from runstead.run_api.waits.questions import close_question
from runstead.run_api.waits.world import end_wait

_LIKENESS = "coalesce(to_jsonb(name), question_json::jsonb)"
_NUMBERED = f"""
    SELECT *, {_LIKENESS} AS likeness, row_number() OVER (PARTITION BY kind, {_LIKENESS} ORDER BY created_at) AS time
    FROM decisions WHERE org_id = :org_id AND kind IN ('input', 'signal')
"""

# What is asked or awaited several times gets the original's outcomes in their order.
_OPEN_WITH_OUTCOMES = Query(f"""
    WITH asked AS ({_NUMBERED} AND run_id = :run_id), original AS (
        {_NUMBERED} AND decision IS NOT NULL
        AND run_id = (SELECT replay_of FROM agent_runs WHERE org_id = :org_id AND run_id = :run_id)
    )
    SELECT kind, asked.pending_id, asked.name, original.decision, original.value_json
    FROM asked LEFT JOIN original USING (kind, likeness, time) WHERE asked.closed_at IS NULL
""")


async def settle_as_recorded(change: Change, replay: LockedRun) -> bool:
    """Returns whether the original has an outcome for all that is open."""
    waits = await change.sql.fetch(_OPEN_WITH_OUTCOMES, **replay.key._asdict())
    if any(wait["decision"] is None for wait in waits):
        return False
    for wait in waits:
        if wait["kind"] == "signal":
            end_wait(change, replay, wait, wait["decision"], value_json=wait["value_json"])
        else:
            close_question(change, replay, wait, "answer", PLATFORM, wait["value_json"], "")
    return True

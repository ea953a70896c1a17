"""Giving feedback, and reading it by run and by manifest."""

from runstead.internal.identity import PLATFORM, Caller
from runstead.internal.limits import MAX_PAGE_BYTES, check_text, invalid
from runstead.internal.postgres import Database, Query
from runstead.internal.refusals import Code, Refusal
from runstead.internal.times import time_range
from runstead.run_api.ledger import Change, RunKey
from runstead.run_api.ledger.ids import first_id_at
from runstead.run_api.runs.access import lock_readable
from runstead.v1 import learning_service_pb2 as api

_MAX_PER_RUN = 100
_MAX_LABELS = 20

# Feedback of both kinds, as a relation.
OPINIONS = f"""(
    SELECT org_id, run_id, created_at, created_by, is_newest, score, labels, comment, correction FROM feedback
    UNION ALL
    SELECT org_id, run_id, closed_at, decided_by, true, NULL, ARRAY['rejected'], comment, NULL FROM decisions
    WHERE decision = 'reject' AND decided_by <> '{PLATFORM}'
) AS opinion"""

_OF_RUN = "org_id = :org_id AND run_id = :run_id"
_FIELDS = "run_id::text, score, labels, comment, correction, created_by, created_at"

_COUNT = Query(f"SELECT count(*) FROM feedback WHERE {_OF_RUN}")

_ADD = Query(f"""
    WITH superseded AS (UPDATE feedback SET is_newest = false WHERE {_OF_RUN} AND created_by = :created_by)
    INSERT INTO feedback (org_id, run_id, created_at, created_by, score, labels, comment, correction)
    VALUES (:org_id, :run_id, clock_timestamp(), :created_by, :score, :labels, :comment, :correction)
    RETURNING {_FIELDS}
""")

_LIST = Query(f"SELECT {_FIELDS} FROM {OPINIONS} WHERE {_OF_RUN} ORDER BY created_at OFFSET :offset LIMIT 201")

_SCORE = Query(f"SELECT avg(score) FROM feedback WHERE {_OF_RUN} AND is_newest")

_SCORES = Query(f"""
    SELECT manifest_fingerprint AS fingerprint, agent, agent_version, count(score) AS scored_runs,
           avg(score) AS mean_score, count(*) FILTER (WHERE rejected) AS rejected_runs, max(created_at) AS last_run_at
    FROM (
        SELECT org_id, run_id, avg(score) AS score, bool_or(score IS NULL) AS rejected FROM {OPINIONS}
        WHERE org_id = :org_id AND run_id >= :first AND run_id < :before AND is_newest GROUP BY org_id, run_id
    ) AS judged, LATERAL (
        SELECT manifest_fingerprint, agent, agent_version, created_at FROM agent_runs
        WHERE (org_id, run_id) = (judged.org_id, judged.run_id) OFFSET 0
    ) AS run
    WHERE manifest_fingerprint IS NOT NULL AND :agent IN ('', agent)
    GROUP BY 1, 2, 3 ORDER BY last_run_at DESC LIMIT 200
""")


def check_score(field: str, score: float) -> float:
    if not 0 <= score <= 1:
        raise invalid(f"{field} must be from 0 to 1")
    return score


async def give_feedback(
    change: Change, caller: Caller, key: RunKey, request: api.CreateFeedbackRequest
) -> api.Feedback:
    if not request.HasField("score"):
        raise invalid("score is required")
    if len(request.labels) > _MAX_LABELS:
        raise invalid(f"there are {len(request.labels)} labels; the limit is {_MAX_LABELS}")
    given = {
        "score": check_score("score", request.score),
        "labels": list(dict.fromkeys(check_text("a label", label, required=True) for label in request.labels)),
        "comment": check_text("comment", request.comment, 4000) or None,
        "correction": check_text("correction", request.correction, 20_000) or None,
    }
    await lock_readable(change, caller, key)
    if await change.sql.scalar(_COUNT, **key._asdict()) >= _MAX_PER_RUN:
        raise Refusal(Code.TOO_LARGE, f"the run has had feedback {_MAX_PER_RUN} times, which is the limit")
    [row] = await change.sql.fetch(_ADD, **key._asdict(), created_by=caller.subject, **given)
    return api.Feedback(**row)


async def list_feedback(database: Database, key: RunKey, page_token: str) -> api.ListFeedbackResponse:
    if page_token and not (page_token.isdecimal() and len(page_token) < 9):
        raise invalid("page_token is not one that Runstead gave out")
    offset = int(page_token or 0)
    async with database.transaction(key.org_id) as transaction:
        rows = await transaction.fetch(_LIST, **key._asdict(), offset=offset)
        page = api.ListFeedbackResponse(score=await transaction.scalar(_SCORE, **key._asdict()))
    room = MAX_PAGE_BYTES
    for row in rows[:200]:
        if (room := room - page.feedback.add(**row).ByteSize()) < 0:
            break
    if len(page.feedback) < len(rows):
        page.next_page_token = str(offset + len(page.feedback))
    return page


async def list_scores(database: Database, org_id: str, request: api.ListScoresRequest) -> list[api.FingerprintScore]:
    first, before = map(first_id_at, time_range(request))
    agent = check_text("agent", request.agent)
    async with database.transaction(org_id) as transaction:
        rows = await transaction.fetch(_SCORES, org_id=org_id, agent=agent, first=first, before=before)
    return [api.FingerprintScore(**row) for row in rows]

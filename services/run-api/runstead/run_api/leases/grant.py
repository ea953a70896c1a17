"""Gives queued runs to a worker."""

import functools
import json
from collections.abc import Sequence

from prometheus_client import Histogram

from runstead.internal.enum_names import EnumNames
from runstead.internal.postgres import Query, Row
from runstead.internal.v1 import lease_pb2 as api
from runstead.run_api.decisions.questions import read_answers
from runstead.run_api.leases.attempts import begin_attempt
from runstead.run_api.leases.fence import has_live_lease, key_of
from runstead.run_api.ledger import Change, LockedRun, Status, key_columns
from runstead.run_api.queue.entries import dequeue, take_back_offer
from runstead.run_api.usage.quotas import room_to_run
from runstead.run_api.usage.records import TOTALS, totals_of
from runstead.v1.run_pb2 import ToolApprovalMode, Usage

_MODE = EnumNames(ToolApprovalMode.DESCRIPTOR)
_MAX_REPLY_CHARS = 8 * 1024 * 1024

_OF_RUN = "(org_id, run_id) = (run.org_id, run.run_id)"
_DETAILS = Query(f"""
    SELECT run_id::text, thread_id, input, context, roles, model, tool_approval_mode, replay_of::text, traceparent,
           due_at, used.*, stepped.*,
           (SELECT true FROM run_queue WHERE org_id = run.org_id OFFSET 1 LIMIT 1) IS NULL AS is_alone_in_queue,
           (SELECT count(*) FROM model_calls WHERE {_OF_RUN} AND status = 'failed' AND started_at > (
               SELECT coalesce(max(started_at), '-infinity') FROM model_calls WHERE {_OF_RUN} AND status = 'succeeded'
           )) AS model_failures,
           (SELECT min(model) FROM model_calls WHERE {_OF_RUN} AND status = 'succeeded' AND prompt_tokens IS NULL)
               AS unmetered_model,
           (SELECT max(number) FROM contents WHERE (org_id, thread_key) = (run.org_id, run.thread_key)) AS last_content
    FROM unnest(CAST(:org_ids AS text[]), CAST(:run_ids AS uuid[])) AS wanted (org_id, run_id)
    JOIN agent_runs AS run USING (org_id, run_id) LEFT JOIN run_queue USING (org_id, run_id),
    LATERAL (SELECT {TOTALS} FROM usage_records WHERE {_OF_RUN}) AS used,
    LATERAL (
        SELECT max(step) AS steps, count(*) FILTER (WHERE status = 'succeeded') AS completed_steps
        FROM agent_steps WHERE {_OF_RUN}
    ) AS stepped
""")

_LAG = Histogram(
    "runstead_queue_lag_seconds",
    "How long runs were ready before a worker leased them.",
    buckets=(0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)


async def grant_leases(
    change: Change, fences: Sequence[api.Fence], worker: str, lease_seconds: float
) -> list[api.Lease | None]:
    runs = await change.lock([key_of(fence) for fence in fences])
    details = {row["run_id"]: row for row in await change.sql.fetch(_DETAILS, **key_columns(runs))}
    room = await room_to_run(change, {run.org_id for run in runs.values() if run.max_running is not None})
    reply_chars = 0

    async def grant(fence: api.Fence) -> api.Lease | None:
        nonlocal reply_chars
        if (run := runs.pop(key_of(fence), None)) is None:
            return None
        row = details[run.run_id]
        if not has_live_lease(run, fence.token):  # or else the reply was lost, and this is a repeat
            if run.status != Status.QUEUED or row["due_at"] is None:
                return None
            if row["due_at"] > change.now or room.get(run.org_id, 1) <= 0 or reply_chars > _MAX_REPLY_CHARS:
                take_back_offer(change, run.key)
                return None
            if run.org_id in room:
                room[run.org_id] -= 1
            dequeue(change, run.key, was_alone=row["is_alone_in_queue"])
            begin_attempt(change, run, worker, fence.token, lease_seconds)
            change.after_commit.append(functools.partial(_LAG.observe, (change.now - row["due_at"]).total_seconds()))
        reply_chars += len(row["input"] or "") + len(row["context"] or "")
        return await _lease(change, run, row, fence.token, lease_seconds)

    return [await grant(fence) for fence in fences]


async def _lease(change: Change, run: LockedRun, row: Row, token: bytes, lease_seconds: float) -> api.Lease:
    return api.Lease(
        fence=api.Fence(org_id=run.org_id, run_id=run.run_id, attempt=run.attempt, token=token),
        lease_seconds=lease_seconds,
        agent=run.agent,
        thread_id=row["thread_id"],
        input_json=row["input"],
        context_json=row["context"],
        actor=run.created_by,
        roles=json.loads(row["roles"]),
        model=row["model"],
        tool_approval_mode=_MODE.number(row["tool_approval_mode"]),
        pin=api.AgentPin(version=run.agent_version, shared=run.agent_is_shared) if run.agent_version else None,
        steps=row["steps"],
        completed_steps=row["completed_steps"],
        model_failures=row["model_failures"],
        unmetered_model=row["unmetered_model"],
        usage=Usage(**totals_of(row)),
        running_seconds=run.running_seconds,
        last_try=0 < run.crashes == run.max_crashes - 1,
        has_history=run.attempt > 1 or run.run_id != run.thread_key or run.is_replay,
        last_content=row["last_content"],
        answers=[api.Answer(**answer) for answer in await read_answers(change, run)],
        replay_of=row["replay_of"],
        traceparent=row["traceparent"],
        queued_seconds=(change.now - (row["due_at"] or change.now)).total_seconds(),
    )

"""Reads calls back."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, any_, bindparam, func, select, true

from runstead.internal.postgres import Query, Row, Transaction, matching
from runstead.internal.v1.checkpoint_pb2 import RecallToolCallsResponse
from runstead.run_api.attachments.rows import ThreadAttachments
from runstead.run_api.calls.record import CALL_STATUS
from runstead.run_api.calls.tables import GIVEN_CALLS, IS_GIVEN_CALL, agent_steps, model_calls, tool_calls
from runstead.run_api.ledger import Change, LockedRun, RunKey, key_columns
from runstead.run_api.ledger.tables import agent_runs, of_run, same_run
from runstead.run_api.waits.tables import decisions
from runstead.v1.trace_pb2 import ToolCall

# The fields of `ToolCall`.
TOOL_CALLS = select(
    *(column for column in tool_calls.c if column.name not in ("org_id", "run_id", "is_effect")),
    tool_calls.c.is_effect.label("effect"),
)

# For a statement over `agent_runs`: why the run's newest reply ended.
LAST_FINISH_REASON = (
    select(model_calls.c.finish_reason)
    .where(same_run(model_calls, agent_runs), model_calls.c.status == "succeeded")
    .order_by(model_calls.c.started_at.desc())
    .limit(1)
    .scalar_subquery()
    .label("finish_reason")
)

# The run itself, or the one that it replays. A replay's thread is a copy, so its predecessors are the original's.
_this = agent_runs.alias("this")
_ORIGINAL = select(func.coalesce(_this.c.replay_of, _this.c.run_id)).where(of_run(_this)).scalar_subquery()


def _of_predecessors() -> Select[Any]:
    original, earlier = agent_runs.alias("original"), agent_runs.alias("earlier")
    thread_key = select(original.c.thread_key).where(matching(original.c.org_id), original.c.run_id == _ORIGINAL)
    calls = (
        TOOL_CALLS.where(same_run(tool_calls, earlier), tool_calls.c.tool_call_id == any_(bindparam("tool_call_ids")))
        .order_by(tool_calls.c.started_at)
        .lateral()
    )
    return (
        select(calls)
        .join_from(earlier, calls, true())
        .where(
            matching(earlier.c.org_id),
            earlier.c.thread_key == thread_key.scalar_subquery(),
            earlier.c.run_id < _ORIGINAL,
        )
        .order_by(earlier.c.run_id, calls.c.started_at)
    )


_OF_PREDECESSORS = Query(_of_predecessors())

_OF_ORIGINAL = Query(
    TOOL_CALLS.where(matching(tool_calls.c.org_id), tool_calls.c.run_id == _ORIGINAL).order_by(tool_calls.c.started_at)
)

# A step that is made again after a pause has the effects that it had, but its ordinary tools are called anew.
_REPLAYED = Query(
    TOOL_CALLS.join_from(
        tool_calls, agent_steps, same_run(agent_steps, tool_calls) & (agent_steps.c.step == tool_calls.c.step)
    )
    .where(of_run(tool_calls))
    .where((agent_steps.c.status == "succeeded") | (~tool_calls.c.is_effect & (agent_steps.c.status != "abandoned")))
)

# A call that a person says happened has no latency until its worker has reported it.
_REPORTED_STATUSES = Query(
    select(tool_calls.c.call_id, tool_calls.c.status)
    .join_from(GIVEN_CALLS, tool_calls, IS_GIVEN_CALL)
    .where((tool_calls.c.status != "succeeded") | tool_calls.c.latency_ms.is_not(None))
)

_ONE = Query(TOOL_CALLS.where(matching(*tool_calls.primary_key)))

# A replay makes a call as the original's graph did, before an approver changed its arguments.
_ASKED_ARGS = Query(
    select(decisions.c.subject, decisions.c.args_json).where(
        matching(decisions.c.org_id), decisions.c.run_id == _ORIGINAL, decisions.c.approved_args_json.is_not(None)
    )
)


async def find_tool_call(change: Change, run: LockedRun, call_id: str) -> ToolCall | None:
    row = await change.sql.first(_ONE, **run.key._asdict(), call_id=call_id)
    return await _tool_call(row, ThreadAttachments(change.sql, run.org_id, run.thread_key)) if row else None


async def reported_statuses(change: Change, run: LockedRun, call_ids: Sequence[str]) -> dict[str, str]:
    """The status with which a worker has last reported each of these calls, if one has."""
    keys = key_columns([run.key] * len(call_ids))
    rows = await change.sql.fetch(_REPORTED_STATUSES, **keys, call_ids=call_ids) if call_ids else []
    return {row["call_id"]: row["status"] for row in rows}


async def _tool_call(row: Row, attachments: ThreadAttachments) -> ToolCall:
    call = ToolCall(**{**row, "status": CALL_STATUS.number(row["status"])})
    call.args_json = await attachments.restored(call.args_json)
    call.result_json = await attachments.restored(call.result_json)
    return call


async def recall_tool_calls(
    transaction: Transaction, key: RunKey, thread_key: str, tool_call_ids: Sequence[str]
) -> RecallToolCallsResponse:
    attachments = ThreadAttachments(transaction, key.org_id, thread_key)  # a replay has a copy of its original's

    async def read(query: Query) -> list[ToolCall]:
        rows = await transaction.fetch(query, **key._asdict(), tool_call_ids=list(tool_call_ids))
        return [await _tool_call(row, attachments) for row in rows]

    if tool_call_ids:
        return RecallToolCallsResponse(tool_calls=await read(_OF_PREDECESSORS))
    recalled = RecallToolCallsResponse(tool_calls=await read(_OF_ORIGINAL), replayed=await read(_REPLAYED))
    asked = {row[0]: row[1] for row in await transaction.fetch(_ASKED_ARGS, **key._asdict())}
    for call in recalled.tool_calls:
        call.args_json = asked.get(call.call_id, call.args_json)
    return recalled

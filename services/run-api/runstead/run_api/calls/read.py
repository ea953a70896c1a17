"""Reads tool calls back."""

from collections.abc import Sequence

from runstead.internal.postgres import Query, Row, Transaction
from runstead.internal.v1.checkpoint_pb2 import RecallToolCallsResponse
from runstead.run_api.calls.record import CALL_STATUS
from runstead.run_api.ledger import Change, LockedRun, RunKey
from runstead.v1.trace_pb2 import ToolCall

TOOL_CALL_FIELDS = """
    call.call_id, call.tool_call_id, call.attempt, call.step, call.name, call.args_json, call.result_json, call.status,
    call.is_effect AS effect, call.idempotency_key, call.error, call.started_at, call.latency_ms
"""

# A replay's thread is a copy, so its predecessors are the original's.
_ORIGIN = "(SELECT coalesce(replay_of, run_id) FROM agent_runs WHERE org_id = :org_id AND run_id = :run_id)"

_OF_PREDECESSORS = Query(f"""
    SELECT call.* FROM agent_runs AS earlier, LATERAL (
        SELECT {TOOL_CALL_FIELDS} FROM tool_calls AS call
        WHERE org_id = :org_id AND run_id = earlier.run_id AND tool_call_id = ANY(:tool_call_ids) ORDER BY started_at
    ) AS call
    WHERE earlier.org_id = :org_id AND earlier.run_id < {_ORIGIN}
      AND thread_key = (SELECT thread_key FROM agent_runs WHERE org_id = :org_id AND run_id = {_ORIGIN})
    ORDER BY earlier.run_id, call.started_at
""")

_OF_ORIGINAL = Query(f"""
    SELECT {TOOL_CALL_FIELDS} FROM tool_calls AS call WHERE org_id = :org_id AND run_id = {_ORIGIN} ORDER BY started_at
""")

# A step that is made again after a pause has the effects that it had, but its ordinary tools are called anew.
_REPLAYED = Query(f"""
    SELECT {TOOL_CALL_FIELDS} FROM tool_calls AS call JOIN agent_steps AS step USING (org_id, run_id, step)
    WHERE org_id = :org_id AND run_id = :run_id
      AND (step.status = 'succeeded' OR (NOT is_effect AND step.status <> 'abandoned'))
""")

# A call that a person says happened has no latency until its worker has reported it.
_REPORTED_STATUS = Query("""
    SELECT status FROM tool_calls WHERE org_id = :org_id AND run_id = :run_id AND call_id = :call_id
    AND (status <> 'succeeded' OR latency_ms IS NOT NULL)
""")


async def has_ended_so(change: Change, run: LockedRun, call: ToolCall) -> bool:
    await change.sql.flush()
    reported: str | None = await change.sql.scalar(_REPORTED_STATUS, **run.key._asdict(), call_id=call.call_id)
    return reported == CALL_STATUS.name(call.status)


def _tool_call(row: Row) -> ToolCall:
    return ToolCall(**{**row, "status": CALL_STATUS.number(row["status"])})


async def recall_tool_calls(
    transaction: Transaction, key: RunKey, tool_call_ids: Sequence[str]
) -> RecallToolCallsResponse:
    async def read(query: Query) -> list[ToolCall]:
        rows = await transaction.fetch(query, **key._asdict(), tool_call_ids=list(tool_call_ids))
        return [_tool_call(row) for row in rows]

    if tool_call_ids:
        return RecallToolCallsResponse(tool_calls=await read(_OF_PREDECESSORS))
    return RecallToolCallsResponse(tool_calls=await read(_OF_ORIGINAL), replayed=await read(_REPLAYED))

"""Corrects the rows of calls whose worker can no longer report how they ended."""

from runstead.internal.postgres import Query
from runstead.run_api.ledger import Change, LockedRun, RunKey
from runstead.run_api.usage.records import bill
from runstead.v1 import event_pb2 as events
from runstead.v1.trace_pb2 import CALL_STATUS_ABANDONED, ModelCall


def _abandon(table: str, returning: str) -> Query:
    return Query(f"""
        UPDATE {table} SET status = 'abandoned' WHERE org_id = :org_id AND run_id = :run_id AND status = 'running'
        RETURNING {returning}
    """)


_ABANDON_MODEL_CALLS = _abandon("model_calls", "model_call_id::text, model")
_ABANDON_TOOL_CALLS = _abandon("tool_calls", "call_id, name")
_ABANDON_STEPS = _abandon("agent_steps", "step, node")

_ABANDON_WAITING = Query("""
    UPDATE tool_calls SET status = 'abandoned' WHERE org_id = :org_id AND run_id = :run_id AND status = 'waiting'
""")

_AMEND = Query("""
    UPDATE tool_calls SET status = :status, result_json = :result_json, latency_ms = NULL
    WHERE org_id = :org_id AND run_id = :run_id AND call_id = :call_id
""")


async def abandon_running_calls(change: Change, run: LockedRun) -> None:
    """The provider may well charge for a model call that was cut short, so it is billed with unknown usage."""
    await change.sql.flush()
    key = run.key._asdict()
    for row in await change.sql.fetch(_ABANDON_MODEL_CALLS, **key):
        change.emit(run, events.ModelFailed(model_call_id=row["model_call_id"], status=CALL_STATUS_ABANDONED))
        bill(change, run, ModelCall(**row))
    for row in await change.sql.fetch(_ABANDON_TOOL_CALLS, **key):
        change.emit(run, events.ToolFailed(**row, status=CALL_STATUS_ABANDONED))
    for row in await change.sql.fetch(_ABANDON_STEPS, **key):
        change.emit(run, events.StepCompleted(**row, status=CALL_STATUS_ABANDONED))


async def abandon_waiting_calls(change: Change, run: LockedRun) -> None:
    await change.sql.flush()
    await change.sql.fetch(_ABANDON_WAITING, **run.key._asdict())


async def amend_tool_call(
    change: Change, key: RunKey, call_id: str, status: str, result_json: str | None = None
) -> None:
    await change.sql.flush()
    await change.sql.fetch(_AMEND, **key._asdict(), call_id=call_id, status=status, result_json=result_json)

"""Changes recorded calls: when their worker can no longer report how they ended, and when their run is erased."""

from collections.abc import Sequence

from sqlalchemy import Table, Update, literal, null

from runstead.internal.postgres import Query, Transaction, for_each, parameters
from runstead.run_api.calls.tables import IS_GIVEN_CALL, agent_steps, model_calls, tool_calls
from runstead.run_api.ledger import Change, LockedRun, RunKey, key_columns
from runstead.run_api.ledger.tables import of_run, run_key
from runstead.run_api.usage.records import bill
from runstead.v1 import event_pb2 as events
from runstead.v1.trace_pb2 import CALL_STATUS_ABANDONED, ModelCall


def _abandon(table: Table, status: str) -> Update:
    return table.update().where(of_run(table), table.c.status == status).values(status="abandoned")


_ABANDON_MODEL_CALLS = Query(
    _abandon(model_calls, "running").returning(model_calls.c.model_call_id, model_calls.c.model)
)
_ABANDON_TOOL_CALLS = Query(_abandon(tool_calls, "running").returning(tool_calls.c.call_id, tool_calls.c.name))
_ABANDON_STEPS = Query(_abandon(agent_steps, "running").returning(*agent_steps.c["step", "node", "namespace"]))
_ABANDON_WAITING = Query(_abandon(tool_calls, "waiting"))

_AMEND = Query(
    tool_calls.update()
    .where(IS_GIVEN_CALL)
    .values(**parameters(tool_calls.c.status, tool_calls.c.result_json), latency_ms=null())
)

_ERASE_MODEL_CALLS = for_each(
    run_key(model_calls), model_calls.update().values(prompt=literal("[]"), completion=null(), error=null())
)
_ERASE_TOOL_CALLS = for_each(
    run_key(tool_calls), tool_calls.update().values(args_json=null(), result_json=null(), error=null())
)


async def abandon_running_calls(change: Change, run: LockedRun) -> None:
    """The provider may well charge for a model call that was cut short, so it is billed with unknown usage."""
    key = run.key._asdict()
    for row in await change.sql.fetch(_ABANDON_MODEL_CALLS, **key):
        change.emit(run, events.ModelFailed(model_call_id=row["model_call_id"], status=CALL_STATUS_ABANDONED))
        bill(change, run, ModelCall(**row))
    for row in await change.sql.fetch(_ABANDON_TOOL_CALLS, **key):
        change.emit(run, events.ToolFailed(**row, status=CALL_STATUS_ABANDONED))
    for row in await change.sql.fetch(_ABANDON_STEPS, **key):
        change.emit(run, events.StepCompleted(**row, status=CALL_STATUS_ABANDONED))


async def abandon_waiting_calls(change: Change, run: LockedRun) -> None:
    await change.sql.fetch(_ABANDON_WAITING, **run.key._asdict())


async def amend_tool_calls(
    change: Change, key: RunKey, call_ids: Sequence[str], status: str, result_json: str | None = None
) -> None:
    await change.sql.fetch(
        _AMEND, **key_columns([key] * len(call_ids)), call_ids=call_ids, status=status, result_json=result_json
    )


def erase_calls(transaction: Transaction, key: RunKey) -> None:
    transaction.defer(_ERASE_MODEL_CALLS, **key._asdict())
    transaction.defer(_ERASE_TOOL_CALLS, **key._asdict())

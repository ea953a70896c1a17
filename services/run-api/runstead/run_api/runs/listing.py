"""Finding runs."""

import uuid
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, Table, and_, bindparam, exists, func, select

from runstead.internal.identity import Caller, Role
from runstead.internal.limits import MAX_PAGE_BYTES, check_page_size, check_text, invalid, time_range
from runstead.internal.postgres import Database, QueryVariants, matching
from runstead.run_api.calls.tables import tool_calls
from runstead.run_api.ledger import RunKey
from runstead.run_api.ledger.ids import first_id_at
from runstead.run_api.ledger.rows import IS_AT_REST
from runstead.run_api.ledger.tables import agent_runs, threads
from runstead.run_api.runs.access import reads_all_runs
from runstead.run_api.runs.read import STATUS, read_runs
from runstead.run_api.waits.pending import FIRST_PAGE_BYTES
from runstead.run_api.waits.tables import IS_OPEN, IS_QUESTION, decisions
from runstead.v1.run_pb2 import RunFilter
from runstead.v1.run_service_pb2 import ListRunsRequest, ListRunsResponse


def _in_range(table: FromClause) -> ColumnElement[bool]:
    return and_(matching(table.c.org_id), table.c.run_id >= bindparam("first"), table.c.run_id < bindparam("before"))


def _has_row_in(table: Table, condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """The range is repeated, so that the planner may also start from `table`."""
    return exists().where(_in_range(table), table.c.run_id == agent_runs.c.run_id, condition)


RUN_FILTERS = {
    "status": matching(agent_runs.c.status),
    "agent": matching(agent_runs.c.agent),
    "thread_id": agent_runs.c.thread_key
    == select(threads.c.thread_key).where(matching(threads.c.org_id, threads.c.thread_id)).scalar_subquery(),
    "fingerprint": agent_runs.c.manifest_fingerprint == bindparam("fingerprint"),
    "idempotency_key": matching(agent_runs.c.idempotency_key),
    "tool": _has_row_in(tool_calls, tool_calls.c.name == bindparam("tool")),
    "pending": IS_AT_REST & _has_row_in(decisions, IS_OPEN & IS_QUESTION),
    "replay_of": matching(agent_runs.c.replay_of),
    "created_by": matching(agent_runs.c.created_by),
}


def select_runs(filters: Sequence[str]) -> Select[Any]:
    """The ids of the runs that pass the named filters, newest first. `parse_filter` gives the arguments."""
    conditions = [RUN_FILTERS[name] for name in filters]
    return select(agent_runs.c.run_id).where(_in_range(agent_runs), *conditions).order_by(agent_runs.c.run_id.desc())


_BYTES = func.octet_length(func.concat(*agent_runs.c["input", "output", "metadata", "manifest"])) + FIRST_PAGE_BYTES

_LIST = QueryVariants(
    lambda filters: select_runs(filters).add_columns(_BYTES).limit(bindparam("limit")), RUN_FILTERS, replan=True
)


def parse_filter(caller: Caller, wanted: RunFilter) -> dict[str, Any]:
    """The filters for what the caller asks for and may read, with their values, and the other arguments.

    `first` and `before` bound the ids, and a pager narrows them.
    """
    caller.require("listing runs", Role.USER, Role.APPROVER, Role.AUDITOR, Role.ADMIN)
    if wanted.status and not STATUS.name(wanted.status):
        raise invalid(f"status must be one of {', '.join(STATUS.all)}")
    texts = ("agent", "thread_id", "fingerprint", "idempotency_key", "tool")
    values: dict[str, Any] = {
        **{name: check_text(name, getattr(wanted, name)) for name in texts},
        "status": STATUS.name(wanted.status),
        "pending": wanted.pending,
        "replay_of": wanted.replay_of and _uuid("replay_of", wanted.replay_of),
        "created_by": None if reads_all_runs(caller) else caller.subject,
    }
    since, until = time_range(wanted)
    in_use = {name: value for name, value in values.items() if value}
    return in_use | {"org_id": caller.org_id, "first": first_id_at(since), "before": first_id_at(until)}


async def list_runs(database: Database, caller: Caller, request: ListRunsRequest) -> ListRunsResponse:
    values = parse_filter(caller, request.filter)
    page_size = check_page_size(request.page_size, default=50, most=200)
    if request.page_token:
        values["before"] = min(values["before"], _uuid("page_token", request.page_token))
    async with database.transaction(caller.org_id) as transaction:
        found = await transaction.fetch(_LIST.using(values), **values, limit=page_size + 1)
        keys: list[RunKey] = []
        room = MAX_PAGE_BYTES
        for run_id, size_bytes in found[:page_size]:
            if (room := room - size_bytes) < 0 and keys:
                break
            keys.append(RunKey(caller.org_id, run_id))
        runs = await read_runs(transaction, keys)
    more = len(found) > len(keys)
    return ListRunsResponse(runs=[runs[key] for key in keys], next_page_token=keys[-1].run_id if more else None)


def _uuid(field: str, text: str) -> uuid.UUID:
    try:
        return uuid.UUID(text)
    except ValueError:
        raise invalid(f"{field} is not one that Runstead gave out") from None

"""Finding runs."""

import uuid
from typing import Any

from runstead.internal.identity import Caller, Role
from runstead.internal.limits import MAX_PAGE_BYTES, check_page_size, check_text, invalid
from runstead.internal.postgres import Database, Query
from runstead.internal.times import time_range
from runstead.run_api.ledger import RunKey
from runstead.run_api.ledger.ids import first_id_at
from runstead.run_api.runs.access import reads_all_runs
from runstead.run_api.runs.read import STATUS, read_runs
from runstead.v1.run_pb2 import RunFilter
from runstead.v1.run_service_pb2 import ListRunsRequest, ListRunsResponse

_THIS_RUN = "org_id = :org_id AND run_id = run.run_id AND run_id >= :first AND run_id < :before"
_CONDITIONS = {
    "status": "status = :status",
    "agent": "agent = :agent",
    "thread_id": "thread_key = (SELECT thread_key FROM threads WHERE org_id = :org_id AND thread_id = :thread_id)",
    "fingerprint": "manifest_fingerprint = :fingerprint",
    "idempotency_key": "idempotency_key = :idempotency_key",
    "tool": f"EXISTS (SELECT FROM tool_calls WHERE {_THIS_RUN} AND name = :tool)",
    "pending": f"""status NOT IN ('queued', 'running')
                   AND EXISTS (SELECT FROM decisions WHERE {_THIS_RUN} AND closed_at IS NULL)""",
    "replay_of": "replay_of = :replay_of",
    "created_by": "created_by = :created_by",
}


def select_runs(caller: Caller, wanted: RunFilter) -> tuple[str, dict[str, Any]]:
    """A condition on `agent_runs AS run` for what the caller asks for and may read, and its parameters.

    A pager narrows the parameters `first` and `before`, which bound the ids. Run it with `replan`.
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
    conditions = ["run.org_id = :org_id AND run.run_id >= :first AND run.run_id < :before"]
    conditions += [condition for name, condition in _CONDITIONS.items() if values[name]]
    since, until = time_range(wanted)
    values |= {"org_id": caller.org_id, "first": first_id_at(since), "before": first_id_at(until)}
    return " AND ".join(conditions), values


async def list_runs(database: Database, caller: Caller, request: ListRunsRequest) -> ListRunsResponse:
    condition, values = select_runs(caller, request.filter)
    page_size = check_page_size(request.page_size, default=50, most=200)
    if request.page_token:
        values["before"] = min(values["before"], _uuid("page_token", request.page_token))
    query = Query(f"""
        SELECT run_id::text, octet_length(concat(input, output, metadata, manifest)) + (
            SELECT coalesce(sum(octet_length(concat(args_json, question_json))), 0) FROM decisions
            WHERE has_asked AND org_id = :org_id AND run_id = run.run_id AND closed_at IS NULL
        ) AS bytes
        FROM agent_runs AS run WHERE {condition} ORDER BY run.run_id DESC LIMIT :limit
    """)
    async with database.transaction(caller.org_id, replan=True) as transaction:
        found = await transaction.fetch(query, **values, limit=page_size + 1)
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

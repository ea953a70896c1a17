"""What LangGraph's receivers expect of a run's own webhook, beside the standard fields."""

import json
from typing import Any

from runstead.internal.postgres import Query, Row, Transaction
from runstead.run_api.checkpoints.load import StateTooLarge
from runstead.run_api.checkpoints.states import States

_MAX_VALUES_BYTES = 256 * 1024
_STATUSES = {
    "run.waiting": "success",
    "run.succeeded": "success",
    "run.failed": "error",
    "run.cancelled": "interrupted",
}

_SEGMENT = Query("""
    SELECT org_id, thread_key, segment_id, coalesce(segment.metadata, run.metadata) AS metadata,
           error_code, error_message
    FROM agent_runs AS run CROSS JOIN LATERAL (
        SELECT segment_id, metadata, plan FROM run_segments
        WHERE (org_id, run_id) = (run.org_id, run.run_id) AND after_sequence < :sequence
        ORDER BY after_sequence DESC LIMIT 1
    ) AS segment
    WHERE org_id = :org_id AND run_id = :run_id AND plan IS NOT NULL
""")


async def describe_segment(transaction: Transaction, event: Row) -> dict[str, Any]:
    """Nothing, for a run without `GraphOptions`."""
    if (segment := await transaction.first(_SEGMENT, **event)) is None:
        return {}
    try:
        state = await States(transaction, segment, _MAX_VALUES_BYTES).one(until_run=event["run_id"])
    except StateTooLarge:
        state = None
    metadata = {} if event["truncated"] else json.loads(segment["metadata"] or "{}")
    has_failed = event["type"] == "run.failed"
    return {
        "run_id": segment["segment_id"],
        "thread_id": event["thread_id"],
        "assistant_id": metadata.get("assistant_id"),
        "status": _STATUSES.get(event["type"]),
        "metadata": metadata,
        "values": json.loads(state.values_json) if state and state.ByteSize() <= _MAX_VALUES_BYTES else None,
        "error": {"error": segment["error_code"], "message": segment["error_message"]} if has_failed else None,
    }

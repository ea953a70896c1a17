"""A trace, one page at a time. The page token is the place of the next record: its list, and its index in that."""

import json
import re
from collections.abc import AsyncIterator
from typing import Any

from runstead.internal.limits import MAX_PAGE_BYTES, invalid
from runstead.internal.postgres import Database, Query, Row, Transaction
from runstead.internal.refusals import Code
from runstead.run_api.calls.read import TOOL_CALL_FIELDS
from runstead.run_api.calls.record import CALL_STATUS
from runstead.run_api.decisions.questions import DECISION, KIND
from runstead.run_api.ledger.ids import parse_id
from runstead.run_api.trace.chat import Messages
from runstead.v1.run_pb2 import Run
from runstead.v1.run_service_pb2 import GetTraceRequest, GetTraceResponse

_CHUNK_ROWS = 200
_OF_RUN = "org_id = :org_id AND run_id = :run_id"

_THREAD_KEY = Query(f"SELECT thread_key::text FROM agent_runs WHERE {_OF_RUN}")

# The columns are the fields of each list's message. Model calls come last, because their prompts are most of it.
_LISTS = {
    "attempts": f"""
        SELECT attempt, worker, started_at, ended_at, outcome, manifest_fingerprint, code_revision
        FROM attempts WHERE {_OF_RUN} ORDER BY attempt""",
    "steps": f"""
        SELECT step, attempt, node, namespace, status, started_at, latency_ms
        FROM agent_steps WHERE {_OF_RUN} ORDER BY step""",
    "decisions": f"""
        SELECT pending_id::text, kind, tool, args_json, question_json, decision, value_json, comment, decided_by,
               created_at, CASE WHEN decision IS NOT NULL THEN closed_at END AS decided_at
        FROM decisions WHERE {_OF_RUN} ORDER BY created_at""",
    "checkpoints": f"""
        SELECT checkpoint_id, parent_id, namespace, attempt, created_at
        FROM checkpoints WHERE {_OF_RUN} AND thread_key = :thread_key AND attempt > 0
        ORDER BY created_at, checkpoint_id""",
    "tool_calls": f"SELECT {TOOL_CALL_FIELDS} FROM tool_calls AS call WHERE {_OF_RUN} ORDER BY started_at, call_id",
    "model_calls": f"""
        SELECT model_call_id::text, attempt, step, call.model, status, prompt, completion, call.prompt_tokens,
               call.completion_tokens, cached_tokens, trim_scale(cost_usd)::text AS cost_usd, price AS price_json,
               error, started_at, latency_ms
        FROM model_calls AS call LEFT JOIN usage_records USING (org_id, run_id, model_call_id)
        WHERE {_OF_RUN} AND model_call_id = coalesce(:model_call_id, model_call_id)
        ORDER BY started_at, model_call_id""",
}
_ENUMS = {"status": CALL_STATUS, "kind": KIND, "decision": DECISION}


async def read_trace(database: Database, run: Run, request: GetTraceRequest) -> GetTraceResponse:
    trace = GetTraceResponse(run=run, usage=run.usage)
    room = MAX_PAGE_BYTES
    async with database.transaction(run.org_id) as transaction:
        key = {"org_id": run.org_id, "run_id": run.run_id}
        thread_key = await transaction.scalar(_THREAD_KEY, **key)
        messages = Messages(transaction, run.org_id, thread_key)
        async for name, index, row in _rows(transaction, request, **key, thread_key=thread_key):
            fields = {
                column: _ENUMS[column].number(value) if column in _ENUMS else value for column, value in row.items()
            }
            if name == "model_calls":
                await _add_messages(fields, messages, with_prompt=not request.omit_prompts)
            records, is_first = getattr(trace, name), room == MAX_PAGE_BYTES
            room -= records.add(**fields).ByteSize()
            if room < 0 and not is_first:
                del records[-1]
                trace.next_page_token = f"{name}.{index}"
                break
    return trace


async def _rows(transaction: Transaction, request: GetTraceRequest, **key: str) -> AsyncIterator[tuple[str, int, Row]]:
    only_call = parse_id("model_call_id", request.model_call_id, Code.NOT_FOUND) if request.model_call_id else None
    place = re.fullmatch(r"(\w+)\.([0-9]{1,9})", request.page_token or ("model_calls.0" if only_call else "attempts.0"))
    if not place or place[1] not in _LISTS:
        raise invalid("page_token is not one that Runstead gave out")
    names, index = list(_LISTS), int(place[2])
    for name in names[names.index(place[1]) :]:
        query, is_full = Query(f"{_LISTS[name]} OFFSET :offset LIMIT {_CHUNK_ROWS}"), True
        while is_full:
            rows = await transaction.fetch(query, **key, model_call_id=only_call, offset=index)
            is_full = len(rows) == _CHUNK_ROWS
            for row in rows:
                yield name, index, row
                index += 1
        index = 0


async def _add_messages(fields: dict[str, Any], messages: Messages, *, with_prompt: bool) -> None:
    prompt, completion = json.loads(fields.pop("prompt")), fields.pop("completion")
    if with_prompt:
        fields["prompt_json"] = f"[{','.join(await messages.read(prompt))}]"
    if completion:
        fields["completion_json"] = "".join(await messages.read([(completion, completion)]))

"""Streams an org's runs as training examples, a batch at a time.

A run's example is its last model call that succeeded. That prompt is the conversation as it finally stood, so whatever
a crashed attempt or a failed call produced is not in it.
"""

import contextlib
import hashlib
import json
import sqlite3
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from google.protobuf.json_format import MessageToDict
from sqlalchemy import Select, any_, bindparam, func, select, true

from runstead.internal.identity import Caller
from runstead.internal.limits import MAX_BODY_BYTES, check_text, dump_json, invalid
from runstead.internal.postgres import QueryVariants, Row, Transaction
from runstead.run_api.calls.tables import model_calls, tool_sets
from runstead.run_api.learning.examples import chat_example, preference_example
from runstead.run_api.learning.feedback import OPINIONS, check_score
from runstead.run_api.learning.masking import mask
from runstead.run_api.ledger import Change, Ledger
from runstead.run_api.ledger.tables import agent_runs, same_run
from runstead.run_api.runs.listing import RUN_FILTERS, parse_filter, select_runs
from runstead.run_api.trace.chat import Messages
from runstead.v1 import learning_service_pb2 as api
from runstead.v1.run_pb2 import RUN_STATUS_SUCCEEDED

# How many runs one statement looks at, whether or not their feedback qualifies them.
_BATCH = 200


def _candidates(filters: Sequence[str]) -> Select[Any]:
    run = (
        select_runs(filters)
        .add_columns(agent_runs.c.org_id, agent_runs.c.thread_key)
        .where(agent_runs.c.finished_at.is_not(None), agent_runs.c.replay_of.is_(None))
        .limit(_BATCH)
        .subquery("run")
    )
    corrections = func.array_agg(OPINIONS.c.correction).aggregate_order_by(OPINIONS.c.created_at.desc())
    judged = (
        select(
            func.avg(OPINIONS.c.score).label("score"),
            func.bool_or(bindparam("label") == any_(OPINIONS.c.labels)).label("has_label"),
            corrections.filter(OPINIONS.c.correction.is_not(None))[1].label("correction"),
        )
        .where(same_run(OPINIONS, run), OPINIONS.c.is_newest)
        .lateral("judged")
    )
    last_call = (
        select(*model_calls.c["prompt", "completion", "tools_digest"])
        .where(same_run(model_calls, run), model_calls.c.status == "succeeded")
        .order_by(model_calls.c.started_at.desc())
        .limit(1)
        .lateral("last_call")
    )
    return (
        select(
            run.c.run_id, run.c.thread_key, last_call.c.prompt, last_call.c.completion, tool_sets.c.tools_json, judged
        )
        .join_from(run, judged, true())
        .outerjoin(last_call, true())
        .outerjoin(
            tool_sets, (tool_sets.c.org_id == run.c.org_id) & (tool_sets.c.tools_digest == last_call.c.tools_digest)
        )
        .order_by(run.c.run_id.desc())
    )


_CANDIDATES = QueryVariants(_candidates, RUN_FILTERS, replan=True)


class Export:
    def __init__(self, ledger: Ledger, caller: Caller, request: api.ExportRunsRequest) -> None:
        if request.format not in api.ExportFormat.values():
            raise invalid("format must be chat or preference")
        request.filter.status = request.filter.status or RUN_STATUS_SUCCEEDED
        self._ledger, self._caller, self._request = ledger, caller, request
        self._is_scored = request.HasField("min_score") or request.HasField("max_score")
        self._min_score = check_score("min_score", request.min_score)
        self._max_score = check_score("max_score", request.max_score) if request.HasField("max_score") else 1
        self._values = parse_filter(caller, request.filter)
        self._values["label"] = check_text("label", request.label)
        self._query = _CANDIDATES.using(self._values)

    async def pages(self) -> AsyncGenerator[list[str]]:
        """No transaction is open while the caller takes a page, however slow it is."""
        database, org_id = self._ledger.database, self._caller.org_id
        await self._ledger.change(org_id, self._audit)
        # A nameless SQLite database spills to a temporary file, so memory does not grow with the export.
        with contextlib.closing(sqlite3.connect("")) as seen:
            seen.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID")

            def is_new(line: str) -> bool:
                digest = hashlib.blake2b(line.encode(), digest_size=16).digest()
                return seen.execute("INSERT OR IGNORE INTO seen VALUES (?)", (digest,)).rowcount == 1

            while self._values["before"] is not None:
                async with database.transaction(org_id) as transaction:
                    rows = await transaction.fetch(self._query, **self._values)
                    lines, self._values["before"] = await self._page(transaction, rows)
                yield list(filter(is_new, lines))

    async def _audit(self, change: Change) -> None:
        details = MessageToDict(self._request, preserving_proto_field_name=True)
        change.audit(self._caller.org_id, self._caller.subject, "runs.exported", details)

    async def _page(self, transaction: Transaction, rows: list[Row]) -> tuple[list[str], str | None]:
        """Some lines, and the id of the last run that was looked at unless it is the last of all."""
        lines, room = [], MAX_BODY_BYTES
        for row in filter(self._qualifies, rows):
            if example := await self._example(transaction, row):
                lines.append(dump_json(example))
                if (room := room - len(lines[-1])) < 0:
                    return lines, row["run_id"]
        return lines, rows[-1]["run_id"] if len(rows) == _BATCH else None

    def _qualifies(self, row: Row) -> bool:
        in_range = row["score"] is not None and self._min_score <= row["score"] <= self._max_score
        return bool(
            row["completion"]
            and (in_range or not self._is_scored)
            and (row["has_label"] or not self._request.label)
            and (row["correction"] or self._request.format != api.EXPORT_FORMAT_PREFERENCE)
        )

    async def _example(self, transaction: Transaction, row: Row) -> dict[str, Any] | None:
        spans = [*json.loads(row["prompt"]), (row["completion"], row["completion"])]
        texts = await Messages(transaction, self._caller.org_id, row["thread_key"], whole=True).read(spans)
        messages, tools = [json.loads(text) for text in texts], json.loads(row["tools_json"] or "[]")
        clean = (lambda value: value) if self._request.unmasked else mask
        if self._request.format == api.EXPORT_FORMAT_PREFERENCE:
            return preference_example(messages, tools, clean, row["correction"])
        return chat_example(messages, tools, clean)

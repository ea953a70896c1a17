"""The tables of steps and calls."""

from sqlalchemy import JSON, TIMESTAMP, BigInteger, Boolean, Column, Integer, LargeBinary, Table, Text, Uuid

from runstead.internal.postgres import unnest
from runstead.run_api.ledger.tables import belongs_to_run, metadata, same_run

agent_steps = Table(
    "agent_steps",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("run_id", Uuid, primary_key=True),
    Column("step", Integer, primary_key=True),
    Column("attempt", Integer, nullable=False),
    Column("latency_ms", Integer),
    Column("started_at", TIMESTAMP(timezone=True), nullable=False),
    Column("node", Text, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("status", Text, nullable=False),
    belongs_to_run(),
)

model_calls = Table(
    "model_calls",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("run_id", Uuid, primary_key=True),
    Column("model_call_id", Uuid, primary_key=True),
    Column("attempt", Integer, nullable=False),
    Column("step", Integer, nullable=False),
    Column("prompt_tokens", Integer),
    Column("completion_tokens", Integer),
    Column("latency_ms", Integer),
    Column("started_at", TIMESTAMP(timezone=True), nullable=False),
    Column("completion", BigInteger),
    Column("prompt", JSON, nullable=False),
    Column("tools_digest", LargeBinary),
    Column("model", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("error", Text),
    Column("finish_reason", Text),
    belongs_to_run(),
)

tool_sets = Table(
    "tool_sets",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("tools_digest", LargeBinary, primary_key=True),
    Column("tools_json", JSON, nullable=False),
)

tool_calls = Table(
    "tool_calls",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("run_id", Uuid, primary_key=True),
    Column("call_id", Text, primary_key=True),
    Column("tool_call_id", Text),
    Column("attempt", Integer, nullable=False),
    Column("step", Integer, nullable=False),
    Column("latency_ms", Integer),
    Column("started_at", TIMESTAMP(timezone=True), nullable=False),
    Column("is_effect", Boolean, nullable=False),
    Column("name", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("args_json", JSON),
    Column("result_json", JSON),
    Column("idempotency_key", Text),
    Column("error", Text),
    belongs_to_run(),
)

# Calls by their whole keys. With `call_id = ANY(...)`, a kept plan may read all of the run's calls to find a few.
GIVEN_CALLS = unnest(*tool_calls.primary_key)
IS_GIVEN_CALL = same_run(tool_calls, GIVEN_CALLS) & (tool_calls.c.call_id == GIVEN_CALLS.c.call_id)

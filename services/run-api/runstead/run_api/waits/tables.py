"""The table of questions and their decisions."""

from sqlalchemy import JSON, TIMESTAMP, Column, FetchedValue, LargeBinary, Table, Text, Uuid

from runstead.run_api.ledger.tables import belongs_to_run, metadata

decisions = Table(
    "decisions",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("run_id", Uuid, primary_key=True),
    Column("pending_id", Uuid, FetchedValue(), primary_key=True),
    Column("kind", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("tool", Text),
    Column("args_json", JSON),
    Column("args_digest", LargeBinary),
    Column("exact_args_digest", LargeBinary),
    Column("question_json", JSON),
    Column("effect_run_id", Uuid),
    Column("effect_call_id", Text),
    Column("idempotency_key", Uuid),
    Column("created_at", TIMESTAMP(timezone=True), FetchedValue(), nullable=False),
    Column("expires_at", TIMESTAMP(timezone=True)),
    Column("closed_at", TIMESTAMP(timezone=True)),
    Column("decision", Text),
    Column("value_json", JSON),
    Column("comment", Text),
    Column("decided_by", Text),
    belongs_to_run(),
)

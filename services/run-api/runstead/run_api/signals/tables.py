"""The table of signals."""

from sqlalchemy import JSON, TIMESTAMP, Column, LargeBinary, Table, Text, Uuid

from runstead.run_api.ledger.tables import metadata

signals = Table(
    "signals",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("signal_id", Uuid, primary_key=True),
    Column("idempotency_key", Text, nullable=False),
    Column("request_digest", LargeBinary, nullable=False),
    Column("name", Text, nullable=False),
    Column("sent_by", Text, nullable=False),
    Column("created_at", TIMESTAMP(timezone=True), nullable=False),
    Column("expires_at", TIMESTAMP(timezone=True), nullable=False),
    Column("status", Text, nullable=False),
    Column("value_json", JSON),
    Column("run_id", Uuid),
)

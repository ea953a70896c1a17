"""The table of segments."""

from sqlalchemy import JSON, TIMESTAMP, Boolean, Column, Integer, LargeBinary, Table, Text, Uuid

from runstead.run_api.ledger.tables import belongs_to_run, metadata

run_segments = Table(
    "run_segments",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("run_id", Uuid, primary_key=True),
    Column("after_sequence", Integer, primary_key=True),
    Column("segment_id", Uuid, nullable=False),
    Column("earlier_attempts", Integer, nullable=False),
    Column("created_at", TIMESTAMP(timezone=True), nullable=False),
    Column("plan", LargeBinary),
    Column("context", JSON),
    Column("metadata", JSON),
    Column("from_checkpoint", Text),
    Column("abandons_pause", Boolean, nullable=False),
    Column("ending", Text),
    Column("is_hidden", Boolean, nullable=False),
    belongs_to_run(),
)

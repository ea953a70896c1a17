"""The table of feedback."""

from sqlalchemy import ARRAY, TIMESTAMP, Boolean, Column, Double, FetchedValue, Table, Text, Uuid

from runstead.run_api.ledger.tables import belongs_to_run, metadata

feedback = Table(
    "feedback",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("run_id", Uuid, primary_key=True),
    Column("created_at", TIMESTAMP(timezone=True), primary_key=True),
    Column("created_by", Text, nullable=False),
    Column("is_newest", Boolean, FetchedValue(), nullable=False),
    Column("score", Double, nullable=False),
    Column("labels", ARRAY(Text), nullable=False),
    Column("comment", Text),
    Column("correction", Text),
    belongs_to_run(),
)

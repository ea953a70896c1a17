"""The store's table."""

from sqlalchemy import JSON, TIMESTAMP, Column, Table, Text

from runstead.run_api.ledger.tables import metadata

store_items = Table(
    "store_items",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("namespace", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("replay_id", Text, primary_key=True),
    Column("value", JSON),
    Column("created_at", TIMESTAMP(timezone=True), nullable=False),
    Column("updated_at", TIMESTAMP(timezone=True), nullable=False),
)

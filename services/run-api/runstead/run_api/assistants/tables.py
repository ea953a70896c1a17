"""Assistants and their versions."""

from sqlalchemy import JSON, TIMESTAMP, Column, ForeignKeyConstraint, Integer, Table, Text, Uuid

from runstead.run_api.ledger.tables import metadata

assistants = Table(
    "assistants",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("assistant_id", Uuid, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("created_at", TIMESTAMP(timezone=True), nullable=False),
    Column("updated_at", TIMESTAMP(timezone=True), nullable=False),
)

assistant_versions = Table(
    "assistant_versions",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("assistant_id", Uuid, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("description", Text),
    Column("config", JSON, nullable=False),
    Column("context", JSON, nullable=False),
    Column("metadata", JSON, nullable=False),
    Column("created_at", TIMESTAMP(timezone=True), nullable=False),
    ForeignKeyConstraint(["org_id", "assistant_id"], list(assistants.primary_key)),
)

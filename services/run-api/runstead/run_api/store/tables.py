"""The store's tables."""

from sqlalchemy import (
    ARRAY,
    DOUBLE_PRECISION,
    JSON,
    REAL,
    TIMESTAMP,
    Column,
    ForeignKeyConstraint,
    Integer,
    Table,
    Text,
)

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
    Column("ttl_seconds", DOUBLE_PRECISION),
    Column("expires_at", TIMESTAMP(timezone=True)),
)

store_vectors = Table(
    "store_vectors",
    metadata,
    *(Column(column.name, Text, primary_key=True) for column in store_items.primary_key),
    Column("place", Integer, primary_key=True),
    Column("embedding", ARRAY(REAL), nullable=False),
    ForeignKeyConstraint(store_items.primary_key.columns.keys(), list(store_items.primary_key)),
)

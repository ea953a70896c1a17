"""The tables of a thread's state."""

from sqlalchemy import TIMESTAMP, BigInteger, Boolean, Column, Integer, LargeBinary, Table, Text, Uuid

from runstead.run_api.ledger.tables import belongs_to_run, metadata

contents = Table(
    "contents",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("thread_key", Uuid, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("run_id", Uuid, nullable=False),
    Column("body", LargeBinary, nullable=False),
    belongs_to_run(),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("thread_key", Uuid, primary_key=True),
    Column("namespace", Text, primary_key=True),
    Column("checkpoint_id", Text, primary_key=True),
    Column("run_id", Uuid, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("created_at", TIMESTAMP(timezone=True), nullable=False),
    Column("parent_id", Text),
    Column("snapshot", LargeBinary),
    Column("has_tasks", Boolean),
    Column("body", LargeBinary, nullable=False),
    belongs_to_run(),
)

checkpoint_writes = Table(
    "checkpoint_writes",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("thread_key", Uuid, primary_key=True),
    Column("namespace", Text, primary_key=True),
    Column("checkpoint_id", Text, primary_key=True),
    Column("task_id", Text, primary_key=True),
    Column("index", Integer, primary_key=True),
    Column("run_id", Uuid, nullable=False),
    Column("body", LargeBinary, nullable=False),
    belongs_to_run(),
)

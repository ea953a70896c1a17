"""The table of attachments."""

from sqlalchemy import Column, ForeignKeyConstraint, LargeBinary, Table, Text, Uuid

from runstead.run_api.ledger.tables import metadata, threads

attachments = Table(
    "attachments",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("thread_key", Uuid, primary_key=True),
    Column("attachment_id", Text, primary_key=True),
    Column("form", Text, nullable=False),
    Column("media_type", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    ForeignKeyConstraint(["org_id", "thread_key"], list(threads.primary_key)),
)

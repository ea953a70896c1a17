"""The tables of leases and attempts."""

from sqlalchemy import TIMESTAMP, Column, Integer, LargeBinary, String, Table, Text, Uuid

from runstead.run_api.ledger.tables import belongs_to_run, metadata

leases = Table(
    "leases",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("run_id", Uuid, primary_key=True),
    Column("attempt", Integer, nullable=False),
    Column("token", LargeBinary, nullable=False),
    Column("started_at", TIMESTAMP(timezone=True), nullable=False),
    Column("expires_at", TIMESTAMP(timezone=True), nullable=False),
    Column("worker_id", Uuid),
    belongs_to_run(),
)

attempts = Table(
    "attempts",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("run_id", Uuid, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("worker", Text, nullable=False),
    Column("manifest_fingerprint", String(64)),
    Column("code_revision", Text),
    Column("started_at", TIMESTAMP(timezone=True), nullable=False),
    Column("ended_at", TIMESTAMP(timezone=True)),
    Column("outcome", Text),
    Column("traceback", Text),
    Column("token", LargeBinary),
    belongs_to_run(),
)

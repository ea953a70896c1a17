from sqlalchemy import ARRAY, JSON, TIMESTAMP, Boolean, Column, LargeBinary, Table, Text, Uuid

from runstead.run_api.ledger.tables import metadata

schedules = Table(
    "schedules",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("cron", Text, nullable=False),
    Column("timezone", Text, nullable=False),
    Column("enabled", Boolean, nullable=False),
    Column("end_time", TIMESTAMP(timezone=True)),
    Column("overlap", Text, nullable=False),
    Column("request", LargeBinary, nullable=False),
    Column("run_as", Text, nullable=False),
    Column("roles", ARRAY(Text), nullable=False),
    Column("auth_user", JSON),
    Column("created_at", TIMESTAMP(timezone=True), nullable=False),
    Column("updated_at", TIMESTAMP(timezone=True), nullable=False),
    Column("next_fire_at", TIMESTAMP(timezone=True)),
    Column("last_due_at", TIMESTAMP(timezone=True)),
    Column("last_outcome", Text),
    Column("last_reason", Text),
    Column("last_run_id", Uuid),
)

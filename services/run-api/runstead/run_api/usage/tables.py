"""The tables of usage and quotas. A trigger on `usage_records` keeps `monthly_costs`."""

from sqlalchemy import JSON, TIMESTAMP, Boolean, Column, Integer, Numeric, Table, Text, Uuid

from runstead.run_api.ledger.tables import belongs_to_run, metadata

usage_records = Table(
    "usage_records",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("run_id", Uuid, primary_key=True),
    Column("model_call_id", Uuid, primary_key=True),
    Column("prompt_tokens", Integer),
    Column("completion_tokens", Integer),
    Column("cached_tokens", Integer),
    Column("at", TIMESTAMP(timezone=True), nullable=False),
    Column("is_replay", Boolean, nullable=False),
    Column("agent", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("cost_usd", Numeric),
    Column("price", JSON),
    belongs_to_run(),
)

monthly_costs = Table(
    "monthly_costs",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("month", TIMESTAMP(timezone=True), primary_key=True),
    Column("shard", Integer, primary_key=True),
    Column("cost_usd", Numeric, nullable=False),
)

quotas = Table(
    "quotas",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("max_running", Integer),
    Column("max_queued", Integer),
    Column("monthly_cost_usd", Numeric),
)

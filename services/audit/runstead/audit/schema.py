"""The audit service's tables. The migrations create and explain them."""

from pathlib import Path
from typing import Any

from sqlalchemy import (
    TIMESTAMP,
    BigInteger,
    Column,
    ColumnElement,
    FetchedValue,
    LargeBinary,
    MetaData,
    Table,
    Text,
    Uuid,
    func,
    select,
)

from runstead.internal.postgres import Schema

SCHEMA = Schema("audit", Path(__file__).with_name("migrations"))

metadata = MetaData()

audit_logs = Table(
    "audit_logs",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("sequence", BigInteger, primary_key=True),
    Column("at", TIMESTAMP(timezone=True), nullable=False),
    Column("action_id", Uuid, nullable=False),
    Column("run_id", Uuid),
    Column("source", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("manifest_fingerprint", LargeBinary),
    Column("hash", LargeBinary, nullable=False),
    Column("details", Text, nullable=False),
)

chains = Table(
    "chains",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("length", BigInteger, FetchedValue(), nullable=False),
    Column("head", LargeBinary, FetchedValue(), nullable=False),
)


def last_sequence(org_id: ColumnElement[Any]) -> ColumnElement[int]:
    """The number of the org's last entry, or 0.

    For `max(sequence)` the planner may read the whole chain through the index `recorded_once`.
    """
    entries = select(audit_logs.c.sequence).where(audit_logs.c.org_id == org_id, audit_logs.c.sequence > 0)
    return func.coalesce(entries.order_by(audit_logs.c.sequence.desc()).limit(1).scalar_subquery(), 0)

"""PostgreSQL for the three services that own a schema."""

from runstead.internal.postgres.database import ALL_ORGS, Database, DatabaseSettings, Row, Transaction
from runstead.internal.postgres.schema import Schema
from runstead.internal.postgres.statements import BulkWrite, Query, insert, update

__all__ = [
    "ALL_ORGS",
    "BulkWrite",
    "Database",
    "DatabaseSettings",
    "Query",
    "Row",
    "Schema",
    "Transaction",
    "insert",
    "update",
]

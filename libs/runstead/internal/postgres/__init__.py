"""PostgreSQL for the three services that own a schema."""

from runstead.internal.postgres.database import ALL_ORGS, Database, DatabaseSettings, Row, Transaction, open_database
from runstead.internal.postgres.schema import Schema
from runstead.internal.postgres.statements import (
    BulkWrite,
    Query,
    QueryVariants,
    bulk_insert,
    bulk_update,
    for_each,
    matching,
    or_else,
    parameters,
    unnest,
)

__all__ = [
    "ALL_ORGS",
    "BulkWrite",
    "Database",
    "DatabaseSettings",
    "Query",
    "QueryVariants",
    "Row",
    "Schema",
    "Transaction",
    "bulk_insert",
    "bulk_update",
    "for_each",
    "matching",
    "open_database",
    "or_else",
    "parameters",
    "unnest",
]

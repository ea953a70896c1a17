"""The declared tables are the migrated ones, and each has one writer."""

import functools
import re

import asyncpg
import pytest
import sqlalchemy
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.asyncio import create_async_engine

from tests.ledger.declarations import SERVICES, statements_of, tables_of

pytestmark = pytest.mark.parametrize("service", SERVICES)


def shape(table):
    def sql_type(column):
        return column.type.compile(postgresql.dialect()).partition(" COLLATE")[0]

    return {
        **{f"column {c.name}": (sql_type(c), c.nullable, c.server_default is not None) for c in table.c},
        "primary key": table.primary_key.columns.keys(),
        "foreign keys": {(key.parent.name, key.column.table.name, key.column.name) for key in table.foreign_keys},
    }


async def test_the_declared_tables_are_the_migrated_ones(stack, service):
    connect = functools.partial(asyncpg.connect, stack.wiring["ADMIN_DATABASE_URL"])
    engine, migrated = create_async_engine("postgresql+asyncpg://", async_creator=connect), sqlalchemy.MetaData(service)
    async with engine.connect() as connection:
        await connection.run_sync(migrated.reflect)
    await engine.dispose()
    found = {table.name: shape(table) for table in migrated.tables.values() if table.name != "alembic_version"}
    assert {table.name: shape(table) for table in tables_of(service)} == found


def test_only_the_package_that_declares_a_table_writes_to_it(service):
    owners = {table.name: module.__package__ for table, module in tables_of(service).items()}
    writers = {}
    for module, _, statement in statements_of(service):
        for word in re.findall(r"\b(?:INSERT\s+INTO|MERGE\s+INTO|UPDATE|DELETE\s+FROM)\s+(\w+)", statement.sql, re.I):
            if word in owners:  # or else it is part of a clause such as FOR UPDATE OF
                writers.setdefault(word, set()).add(module.__package__)
    owners.pop("monthly_costs", None)  # a trigger writes it
    assert writers == {table: {owner} for table, owner in owners.items()}

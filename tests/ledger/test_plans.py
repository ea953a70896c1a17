"""Plans are made once for each connection, often while the tables are still small, and must suit them when full."""

import importlib
import json
import pkgutil
import re
from urllib.parse import urlsplit

import asyncpg
import pytest
from pydantic import SecretStr

import runstead.internal.outbox
import runstead.run_api
from runstead.internal.postgres import BulkWrite, Query
from runstead.internal.postgres.migrations import upgrade
from runstead.internal.postgres.statements import combine
from runstead.run_api.schema import SCHEMA
from tests.harness import fresh

ROLES = ("ADMIN", "RUN_API")
# These hold only what is under way, and their sweeps and gauges do read them whole.
SMALL_TABLES = {"leases", "run_queue", "outbox", "quotas"}
SMALL_INDEXES = {"decisions_open", "decisions_by_effect", "decisions_by_expiry", "runs_to_remove"}

SECOND_COLUMNS = """
    SELECT indexrelid::regclass::text, coalesce(nullif(pg_get_indexdef(indexrelid, 2, true), ''), '-') FROM pg_index
"""


# Rows of one org with distinct values. Only their number and width matter, so no rule need hold.
FILL = """
    SET session_replication_role = replica;
    DO $$ DECLARE name regclass; statement text; BEGIN
        FOR statement IN SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)
            FROM pg_constraint WHERE contype = 'c' AND connamespace = 'run_api'::regnamespace
        LOOP EXECUTE statement; END LOOP;
        FOR name, statement IN SELECT attrelid, string_agg(format('(%s)::%s', CASE
                WHEN attname = 'org_id' THEN '''org'''
                WHEN atttypid = 'timestamptz'::regtype THEN 'now()'
                WHEN atttypid = 'bool'::regtype THEN 'false'
                WHEN typcategory = 'A' THEN 'ARRAY[n]'
                WHEN typcategory = 'N' OR typname LIKE 'json%' THEN 'n::text'
                ELSE 'md5(n::text)' END, atttypid::regtype), ', ' ORDER BY attnum)
            FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid JOIN pg_class ON pg_class.oid = attrelid
            WHERE relnamespace = 'run_api'::regnamespace AND relrowsecurity AND attnum > 0 GROUP BY attrelid
        LOOP
            EXECUTE format('ALTER TABLE %s SET (autovacuum_enabled = off)', name);
            EXECUTE format('INSERT INTO %s SELECT %s FROM generate_series(1, {rows}) AS n ON CONFLICT DO NOTHING',
                           name, statement);
        END LOOP;
    END $$
"""


def statements():
    names = [module.name for module in pkgutil.walk_packages(runstead.run_api.__path__, "runstead.run_api.")]
    for module in [runstead.internal.outbox, *map(importlib.import_module, names)]:
        for name, value in vars(module).items():
            if isinstance(value, Query | BulkWrite):
                yield f"{module.__name__}.{name}", value.sql if isinstance(value, Query) else combine((value,))


def wide_scans(plan, second_columns, is_inner=False):
    """The scans that their index narrows by org at best. A small table may be read whole, but not once for each row."""
    if plan["Node Type"].endswith("Scan") and (table := plan.get("Relation Name")):
        index = plan.get("Index Name")
        columns = {"-", *re.findall(r"\((?:\w+\.)?(\w+)(?:\)::text)? [=<>]", plan.get("Index Cond", ""))}
        is_narrow = "org_id" in columns and second_columns.get(index, "no index") in columns
        is_small = table in SMALL_TABLES or index in SMALL_INDEXES
        if not is_narrow and (is_inner or not is_small):
            yield f"{table} by {index} on {sorted(columns)}"
    for child in plan.get("Plans", ()):
        yield from wide_scans(child, second_columns, child["Parent Relationship"] == "Inner")


@pytest.fixture(params=[0, 20, 100, 1000])
async def connection(stack, request):
    """As run-api, to a database with that many rows in each table and no statistics yet."""
    name = fresh("young").replace("-", "_")
    stack.sql(f"CREATE DATABASE {name}")
    admin, own = (urlsplit(stack.wiring[f"{role}_DATABASE_URL"])._replace(path=name).geturl() for role in ROLES)
    await upgrade(SecretStr(admin), SCHEMA, SecretStr(own))
    filler = await asyncpg.connect(admin)
    await filler.execute(FILL.format(rows=request.param))
    await filler.close()
    connection = await asyncpg.connect(own)
    yield connection
    await connection.close()


async def test_no_statement_reads_all_of_an_orgs_rows(connection):
    second_columns = dict(await connection.fetch(SECOND_COLUMNS))
    found, count = {}, 0
    for name, sql in statements():
        count += 1
        parameters = len(set(re.findall(r"\$\d+", sql)))
        await connection.execute(f"PREPARE checked_{count} AS {sql}")
        nulls = f"({', '.join(['NULL'] * parameters)})" if parameters else ""
        [explained] = json.loads(await connection.fetchval(f"EXPLAIN (FORMAT JSON) EXECUTE checked_{count} {nulls}"))
        if scans := list(wide_scans(explained["Plan"], second_columns)):
            found[name] = scans
    assert count > 60
    assert not found, json.dumps(found, indent=1)

"""Plans are made once for each connection, often while the tables are still empty, and must suit them when full."""

import importlib
import json
import pkgutil
import re

import asyncpg
import pytest

import runstead.internal.outbox
import runstead.run_api
from runstead.internal.postgres import BulkWrite, Query
from runstead.internal.postgres.statements import combine

# These hold only what is under way, and their sweeps and gauges do read them whole.
SMALL_TABLES = {"leases", "run_queue", "outbox", "quotas"}
SMALL_INDEXES = {"decisions_open", "decisions_by_effect", "decisions_by_expiry"}


def statements():
    names = [module.name for module in pkgutil.walk_packages(runstead.run_api.__path__, "runstead.run_api.")]
    for module in [runstead.internal.outbox, *map(importlib.import_module, names)]:
        for name, value in vars(module).items():
            if isinstance(value, Query | BulkWrite):
                yield f"{module.__name__}.{name}", value.sql if isinstance(value, Query) else combine((value,))


def wide_scans(plan):
    """The scans that are narrowed by nothing, or only by org."""
    if plan["Node Type"].endswith("Scan") and plan.get("Relation Name", "leases") not in SMALL_TABLES:
        columns = set(re.findall(r"\((?:\w+\.)?(\w+) [=<>]", plan.get("Index Cond", "")))
        if not columns - {"org_id"} and plan.get("Index Name") not in SMALL_INDEXES:
            yield f"{plan['Relation Name']} by {plan.get('Index Name')} on {sorted(columns)}"
    for child in plan.get("Plans", ()):
        yield from wide_scans(child)


@pytest.fixture(scope="module")
def young_stack(private_stack):
    with private_stack(fragments=["base"], replicas={"worker": 0, "dispatcher": 0, "gateway": 0, "audit": 0}) as stack:
        yield stack


async def test_no_statement_reads_all_of_an_orgs_rows(young_stack):
    connection = await asyncpg.connect(young_stack.wiring["RUN_API_DATABASE_URL"], ssl=False)
    found, count = {}, 0
    for name, sql in statements():
        count += 1
        parameters = len(set(re.findall(r"\$\d+", sql)))
        await connection.execute(f"DEALLOCATE ALL; PREPARE checked AS {sql}")
        nulls = f"({', '.join(['NULL'] * parameters)})" if parameters else ""
        [explained] = json.loads(await connection.fetchval(f"EXPLAIN (FORMAT JSON) EXECUTE checked {nulls}"))
        if scans := list(wide_scans(explained["Plan"])):
            found[name] = scans
    await connection.close()
    assert count > 60
    assert not found, json.dumps(found, indent=1)

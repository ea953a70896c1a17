"""Creates an owner's role and schema, and brings the schema up to date with Alembic."""

import functools
from pathlib import Path
from typing import Any

import asyncpg
import sqlalchemy
from alembic import command, op
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from pydantic import SecretStr
from sqlalchemy.ext.asyncio import create_async_engine

from runstead.internal.postgres.pool import CONNECT_SECONDS
from runstead.internal.postgres.schema import Schema

_ROLE_SETTINGS = {
    "idle_in_transaction_session_timeout": "5s",  # a frozen replica must not keep its locks
    "client_connection_check_interval": "500ms",  # a query must not outlive its connection
    "lock_timeout": "10s",
    "statement_timeout": "30s",
    "timezone": "UTC",
    # Every query has an index. Plans are kept, so one made while a table was nearly empty must still suit it when full.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "join_collapse_limit": "1",  # tables are joined in the order written
    "jit": "off",
}

# `runstead.orgs` is set for each transaction, to a JSON list of orgs or to `true` for all. Unset, no row is visible.
_VISIBLE_ORGS = "(SELECT nullif(current_setting('runstead.orgs', true), '')::jsonb)"


async def upgrade(admin_url: SecretStr, schema: Schema, service_url: SecretStr) -> None:
    """The administrator owns the tables. The role that `service_url` names gets only what the revisions grant it."""
    service = sqlalchemy.make_url(service_url.get_secret_value())
    connect = functools.partial(asyncpg.connect, admin_url.get_secret_value(), timeout=CONNECT_SECONDS)
    engine = create_async_engine("postgresql+asyncpg://", async_creator=connect)
    try:
        async with engine.begin() as connection:
            await connection.run_sync(_upgrade, schema, service.username or "", service.password)
    finally:
        await engine.dispose()


def _upgrade(connection: sqlalchemy.Connection, schema: Schema, role: str, password: str | None) -> None:
    def run(template: str, *values: str | None) -> None:
        """DDL takes no parameters, so PostgreSQL's `format` does the quoting."""
        statement = connection.scalar(sqlalchemy.select(sqlalchemy.func.format(template, *values)))
        connection.exec_driver_sql(str(statement))

    connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('runstead.migrate'))")
    database, administrator = connection.exec_driver_sql("SELECT current_database(), current_user").one()
    if role in ("", administrator):
        raise ValueError(f"the {schema.name} schema needs a role of its own, not the administrator's")
    if not connection.scalar(sqlalchemy.text("SELECT true FROM pg_roles WHERE rolname = :role"), {"role": role}):
        run("CREATE ROLE %I LOGIN", role)
    if password:
        run("ALTER ROLE %I PASSWORD %L", role, password)
    for name, value in {**_ROLE_SETTINGS, "search_path": schema.name}.items():
        run("ALTER ROLE %I IN DATABASE %I SET %I = %L", role, database, name, value)
    run("CREATE SCHEMA IF NOT EXISTS %I", schema.name)
    run("GRANT USAGE ON SCHEMA %I TO %I", schema.name, role)
    run("SET LOCAL search_path = %I", schema.name)
    run("SET LOCAL runstead.orgs = true")

    config = Config(attributes={"connection": connection, "schema": schema.name, "role": role})
    config.set_main_option("script_location", str(Path(__file__).with_name("alembic_env")).replace("%", "%%"))
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", str(schema.versions).replace("%", "%%"))
    applied = MigrationContext.configure(connection, opts={"version_table_schema": schema.name}).get_current_revision()
    if (applied or "") < schema.revision:  # after a rollback it is one that this release has never heard of
        command.upgrade(config, "head")
    run("GRANT SELECT ON alembic_version TO %I", role)


def run_scripts(folder: Path) -> None:
    """For a revision: run a folder's `.sql` files in order. As in psql, `:"role"` stands for the service's role."""
    connection: Any = op.get_bind()
    role = connection.dialect.identifier_preparer.quote_identifier(op.get_context().opts["role"])
    script = "\n".join(path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.sql")))
    connection.connection.dbapi_connection.run_async(lambda driver: driver.execute(script.replace(':"role"', role)))


def isolate_orgs() -> None:
    """For a revision: force row-level security on every table of the schema that does not have it yet."""
    unprotected = sqlalchemy.text("""
        SELECT relname FROM pg_class
        WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'
          AND NOT relrowsecurity AND relname <> 'alembic_version'
    """)
    for table in op.get_bind().scalars(unprotected).all():
        op.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
        op.execute(f"CREATE POLICY own_org ON {table} USING ({_VISIBLE_ORGS} ? org_id OR {_VISIBLE_ORGS} = 'true')")

"""Alembic's entry point, the same for every schema. `migrations.upgrade` supplies the connection."""

from alembic import context

given = context.config.attributes
context.configure(connection=given["connection"], version_table_schema=given["schema"], role=given["role"])
context.run_migrations()

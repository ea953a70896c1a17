"""One owner's schema, and whether the database has enough of it."""

from dataclasses import dataclass
from pathlib import Path

import asyncpg

from runstead.internal.postgres.database import Database
from runstead.internal.postgres.statements import Query

_REVISION = Query("SELECT version_num FROM alembic_version")
_IS_READ_ONLY = Query("SELECT CAST(current_setting('transaction_read_only') AS boolean)")


@dataclass(frozen=True)
class Schema:
    """`versions` holds the Alembic revisions, which are numbered: `0001_initial.py` is revision `0001`."""

    name: str
    versions: Path

    @property
    def revision(self) -> str:
        return max(path.name[:4] for path in self.versions.glob("[0-9]*.py"))

    async def is_current(self, database: Database) -> bool:
        """A newer schema will do, since a migration keeps the release before it working. A read-only one will not."""
        try:
            async with database.transaction(orgs=()) as transaction:
                if await transaction.scalar(_IS_READ_ONLY):
                    raise asyncpg.ReadOnlySQLTransactionError("the database is read-only")
                applied = await transaction.scalar(_REVISION)
        except asyncpg.UndefinedTableError:
            return False
        return applied is not None and applied >= self.revision

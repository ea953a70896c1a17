"""The applied project's settings, which run-api asks for."""

from runstead.internal.identity import EVERY_ORG
from runstead.internal.postgres import Database, Query, bulk_insert
from runstead.internal.v1.apply_pb2 import ProjectSettings
from runstead.manifest.publishing import Publication
from runstead.manifest.schema import project_settings

_READ = Query(project_settings.select().where(project_settings.c.org_id == EVERY_ORG))
_REPLACE = bulk_insert(project_settings, on_conflict="replace")


def replace(publication: Publication, settings: ProjectSettings) -> None:
    publication.transaction.defer(_REPLACE, org_id=EVERY_ORG, settings=settings.SerializeToString())


async def read(database: Database) -> ProjectSettings:
    async with database.transaction((), with_shared=True) as transaction:
        row = await transaction.first(_READ)
    return ProjectSettings.FromString(row["settings"] if row else b"")

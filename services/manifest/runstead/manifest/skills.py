"""Publishing skills, and finding the versions that an agent is to be bound to."""

from collections.abc import Sequence
from typing import TypedDict

from runstead.internal.identity import EVERY_ORG
from runstead.internal.limits import dump_json, invalid
from runstead.internal.postgres import Query, bulk_insert
from runstead.internal.project import Skill
from runstead.manifest.publishing import Publication
from runstead.manifest.schema import skill_versions

_NEWEST = Query("""
    SELECT skill.* FROM unnest(CAST(:names AS text[])) AS wanted (name), LATERAL (
        SELECT name, version, org_id = '*' AS shared, content_hash FROM skill_versions
        WHERE org_id IN (:owner, '*') AND name = wanted.name
        ORDER BY shared, version DESC LIMIT 1
    ) AS skill
""")

_INSERT = bulk_insert(skill_versions)


class Binding(TypedDict):
    """One version of a skill, as an agent's version records it."""

    name: str
    version: int
    shared: bool
    content_hash: str


async def publish(publication: Publication, skill: Skill) -> tuple[Binding, bool]:
    """Return the skill's newest version, and whether it is new."""
    shared, last_version = publication.owner == EVERY_ORG, 0
    newest = (await _newest(publication, [skill.name])).get(skill.name)
    if newest and newest["shared"] == shared:
        if newest["content_hash"] == skill.content_hash:
            return newest, False
        last_version = newest["version"]
    binding = Binding(name=skill.name, version=last_version + 1, shared=shared, content_hash=skill.content_hash)
    publication.transaction.defer(
        _INSERT,
        **binding,
        org_id=publication.owner,
        created_by=publication.actor,
        description=skill.description,
        files=dump_json(skill.files),
    )
    publication.audit("skill.published", **binding)
    return binding, True


async def bind(publication: Publication, names: Sequence[str]) -> list[Binding]:
    """The newest version of the owner's own skill of each name, or else of the shared one."""
    newest = await _newest(publication, names)
    for name in names:
        if name not in newest:
            raise invalid(f"there is no skill {name!r}; publish it first")
    return [newest[name] for name in names]


async def _newest(publication: Publication, names: Sequence[str]) -> dict[str, Binding]:
    rows = await publication.transaction.fetch(_NEWEST, owner=publication.owner, names=names)
    return {
        name: Binding(name=name, version=version, shared=shared, content_hash=content_hash)
        for name, version, shared, content_hash in rows
    }

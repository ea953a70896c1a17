"""Publishing agents. A version is a definition together with the versions of its skills."""

import hashlib
import json
from collections.abc import Sequence

from runstead.internal.limits import MAX_BODY_BYTES, dump_json, invalid
from runstead.internal.postgres import Query, Row
from runstead.internal.project import AgentDefinition
from runstead.manifest import catalogue, skills
from runstead.manifest.publishing import Publication
from runstead.manifest.skills import Binding

# Every run of the agent carries them to its worker.
_MAX_SKILL_BYTES = 2 * MAX_BODY_BYTES

_NEWEST = Query("SELECT * FROM agent_versions WHERE org_id = :owner AND slug = :slug ORDER BY version DESC LIMIT 1")

_SKILL_BYTES = Query("""
    SELECT coalesce(sum(octet_length(files)), 0)
    FROM jsonb_to_recordset(CAST(:skills AS jsonb)) AS bound (name text, version integer, shared boolean)
    JOIN skill_versions USING (name, version) WHERE org_id = CASE WHEN shared THEN '*' ELSE :owner END
""")

_INSERT = Query("""
    INSERT INTO agent_versions (org_id, slug, version, definition, declared, resources, skills, created_by)
    VALUES (:owner, :slug, :version, :definition, :declared, :resources, :skills, :actor) RETURNING *
""")

_MAKE_CURRENT = Query("""
    INSERT INTO agents (org_id, slug, version) VALUES (:owner, :slug, :version)
    ON CONFLICT (org_id, slug) DO UPDATE SET version = excluded.version WHERE agents.version <> excluded.version
    RETURNING true
""")

_USING_SKILLS = Query("""
    SELECT slug FROM agents JOIN agent_versions USING (org_id, slug, version)
    WHERE org_id = :owner AND jsonb_path_query_array(skills, '$[*].name') ?| CAST(:names AS text[]) ORDER BY slug
""")

_ADOPT = Query("UPDATE agents SET from_project = true WHERE org_id = '*' AND slug = ANY(:slugs) AND NOT from_project")
_WITHDRAW = Query("DELETE FROM agents WHERE org_id = '*' AND from_project AND slug <> ALL(:slugs) RETURNING slug")


async def publish(publication: Publication, slug: str, definition: AgentDefinition) -> tuple[Row, bool]:
    """Return the agent's newest version, and whether it is new."""
    await catalogue.check_offered(publication.transaction, publication.owner, definition.references())
    return await _store(publication, slug, definition, await skills.bind(publication, definition.skills))


async def follow_skills(publication: Publication, published: Sequence[Binding]) -> list[Row]:
    """Give a new version to each of the owner's agents that is bound to another version of one of these skills."""
    transaction, owner = publication.transaction, publication.owner
    by_name = {skill["name"]: skill for skill in published}
    updated = []
    for (slug,) in await transaction.fetch(_USING_SKILLS, owner=owner, names=list(by_name)):
        [current] = await transaction.fetch(_NEWEST, owner=owner, slug=slug)
        bound = [by_name.get(skill["name"], skill) for skill in json.loads(current["skills"])]
        row, created = await _store(
            publication, slug, AgentDefinition.model_validate_json(current["definition"]), bound
        )
        if created:
            updated.append(row)
    return updated


async def withdraw_all_but(publication: Publication, slugs: list[str]) -> list[str]:
    """Take no new runs for agents that have left the project. Their versions stay, for the runs that have started."""
    await publication.transaction.fetch(_ADOPT, slugs=slugs)
    withdrawn = sorted(slug for (slug,) in await publication.transaction.fetch(_WITHDRAW, slugs=slugs))
    for slug in withdrawn:
        publication.audit("agent.withdrawn", slug=slug)
    return withdrawn


async def _store(
    publication: Publication, slug: str, definition: AgentDefinition, bound: list[Binding]
) -> tuple[Row, bool]:
    transaction, owner = publication.transaction, publication.owner
    # Defaults are written out, so that a release with other defaults changes no version.
    text = definition.model_dump_json(exclude_none=True)
    row = await transaction.first(_NEWEST, owner=owner, slug=slug)
    created = False
    if row is None or (row["definition"], json.loads(row["skills"])) != (text, bound):
        if await transaction.scalar(_SKILL_BYTES, owner=owner, skills=dump_json(bound)) > _MAX_SKILL_BYTES:
            raise invalid(f"the skills of the agent {slug!r} would be over {_MAX_SKILL_BYTES} bytes together")
        [row] = await transaction.fetch(
            _INSERT,
            owner=owner,
            slug=slug,
            version=row["version"] + 1 if row else 1,
            definition=text,
            declared=definition.declared,
            resources=[catalogue.resource(*reference) for reference in definition.references()],
            skills=dump_json(bound),
            actor=publication.actor,
        )
        created = True
    if await transaction.scalar(_MAKE_CURRENT, owner=owner, slug=slug, version=row["version"]):
        digest = hashlib.sha256(text.encode()).hexdigest()
        publication.audit("agent.published", slug=slug, version=row["version"], definition_digest=digest, skills=bound)
    return row, created

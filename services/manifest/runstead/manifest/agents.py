"""Publishing agents. A version is a definition together with the versions of its skills."""

import hashlib
import json
from collections.abc import Sequence

from sqlalchemy import all_, any_, bindparam, select, true
from sqlalchemy.dialects import postgresql

from runstead.internal.identity import EVERY_ORG
from runstead.internal.limits import MAX_BODY_BYTES, dump_json, invalid
from runstead.internal.postgres import Query, Row, matching, parameters
from runstead.internal.project import AgentDefinition
from runstead.manifest import catalogue, skills
from runstead.manifest.publishing import Publication
from runstead.manifest.schema import agent_versions, agents
from runstead.manifest.skills import Binding

# Every run of the agent carries them to its worker.
_MAX_SKILL_BYTES = 2 * MAX_BODY_BYTES

_NEWEST = Query(
    select(agent_versions)
    .where(matching(agent_versions.c.org_id, agent_versions.c.slug))
    .order_by(agent_versions.c.version.desc())
    .limit(1)
)

# Here and below, LIMIT keeps the subquery a lookup by key.
_SKILL_BYTES = Query("""
    SELECT coalesce(sum(octet_length(files)), 0)
    FROM jsonb_to_recordset(CAST(:skills AS jsonb)) AS bound (name text, version integer, shared boolean), LATERAL (
        SELECT files FROM skill_versions
        WHERE org_id = CASE WHEN shared THEN '*' ELSE :owner END AND name = bound.name AND version = bound.version
        LIMIT 1
    ) AS skill
""")

_INSERT = Query(
    agent_versions.insert()
    .values(parameters(*(column for column in agent_versions.c if column.server_default is None)))
    .returning(agent_versions)
)

_MAKE_CURRENT = Query(
    postgresql.insert(agents)
    .values(parameters(agents.c.org_id, agents.c.slug, agents.c.version))
    .on_conflict_do_update(
        index_elements=agents.primary_key, set_=parameters(agents.c.version), where=~matching(agents.c.version)
    )
    .returning(true())
)

_USING_SKILLS = Query("""
    SELECT slug FROM agents, LATERAL (
        SELECT skills FROM agent_versions
        WHERE (org_id, slug, version) = (agents.org_id, agents.slug, agents.version) LIMIT 1
    ) AS newest
    WHERE org_id = :owner AND jsonb_path_query_array(skills, '$[*].name') ?| CAST(:names AS text[]) ORDER BY slug
""")

_ADOPT = Query(
    agents.update()
    .where(agents.c.org_id == EVERY_ORG, ~agents.c.from_project, agents.c.slug == any_(bindparam("slugs")))
    .values(from_project=True)
)
_WITHDRAW = Query(
    agents.delete()
    .where(agents.c.org_id == EVERY_ORG, agents.c.from_project, agents.c.slug != all_(bindparam("slugs")))
    .returning(agents.c.slug)
)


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
        [current] = await transaction.fetch(_NEWEST, org_id=owner, slug=slug)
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
    row = await transaction.first(_NEWEST, org_id=owner, slug=slug)
    created = False
    if row is None or (row["definition"], json.loads(row["skills"])) != (text, bound):
        if await transaction.scalar(_SKILL_BYTES, owner=owner, skills=dump_json(bound)) > _MAX_SKILL_BYTES:
            raise invalid(f"the skills of the agent {slug!r} would be over {_MAX_SKILL_BYTES} bytes together")
        [row] = await transaction.fetch(
            _INSERT,
            org_id=owner,
            slug=slug,
            version=row["version"] + 1 if row else 1,
            definition=text,
            declared=definition.declared,
            resources=[catalogue.resource(*reference) for reference in definition.references()],
            skills=dump_json(bound),
            created_by=publication.actor,
        )
        created = True
    if await transaction.scalar(_MAKE_CURRENT, org_id=owner, slug=slug, version=row["version"]):
        digest = hashlib.sha256(text.encode()).hexdigest()
        publication.audit("agent.published", slug=slug, version=row["version"], definition_digest=digest, skills=bound)
    return row, created

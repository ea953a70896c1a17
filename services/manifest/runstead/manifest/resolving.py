"""Finding the version that a run is to use. Nothing is cached, so a publication applies from the next run on."""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Integer, Select, Text, column, literal, select, text, true

from runstead.internal.identity import EVERY_ORG
from runstead.internal.postgres import Database, Query, Row, or_else, unnest
from runstead.internal.v1.lease_pb2 import AgentPin
from runstead.internal.v1.resolve_pb2 import AgentRef, ResolvedAgent
from runstead.manifest import catalogue
from runstead.manifest.schema import agent_versions, agents


def _find_versions() -> Select[*tuple[Any, ...]]:
    """For each wanted agent, its place in the request and the version that it means.

    Each LIMIT keeps its subquery a lookup by key, whatever the tables held when the plan was made.
    """
    owner = column("owner", Text)
    wanted = unnest(agents.c.org_id, agents.c.slug, owner, agents.c.version, column("place", Integer))
    newest = (
        select(agents.c.org_id, agents.c.version)
        .where(agents.c.org_id.in_([wanted.c.org_id, literal(EVERY_ORG)]), agents.c.slug == wanted.c.slug)
        .order_by(agents.c.org_id == EVERY_ORG)
        .limit(1)
        .lateral("newest")
    )
    agent = (
        select(agent_versions)
        .where(agent_versions.c.org_id == or_else(wanted.c.owner, newest.c.org_id))
        .where(agent_versions.c.slug == wanted.c.slug)
        .where(agent_versions.c.version == or_else(wanted.c.version, newest.c.version))
        .limit(1)
        .lateral("agent")
    )
    return (
        select(wanted.c.place, agent.c.declared, agent.c.version, (agent.c.org_id == EVERY_ORG).label("shared"))
        .outerjoin_from(wanted, newest, true())
        .join(agent, catalogue.permits(wanted.c.org_id, agent.c.resources))
    )


_DESCRIBE = Query(_find_versions())

_DEFINITION_AND_SKILLS = text("""
    agent.definition, ARRAY(
        SELECT json_build_object(
            'name', name, 'version', version, 'content_hash', content_hash, 'description', description,
            'files', CAST(files AS json)
        )::text
        FROM jsonb_to_recordset(agent.skills) AS bound (name text, version integer, shared boolean), LATERAL (
            SELECT content_hash, description, files FROM skill_versions
            WHERE org_id = CASE WHEN bound.shared THEN '*' ELSE agent.org_id END
              AND name = bound.name AND version = bound.version LIMIT 1
        ) AS skill ORDER BY name
    ) AS skills
""")
_RESOLVE = Query(_find_versions().add_columns(_DEFINITION_AND_SKILLS))


async def resolve(database: Database, refs: Sequence[AgentRef]) -> list[ResolvedAgent]:
    return [
        ResolvedAgent(
            pin=AgentPin(version=row["version"], shared=row["shared"]),
            definition_json=row["definition"],
            skills=[json.loads(skill) for skill in row["skills"]],
        )
        if row
        else ResolvedAgent()
        for row in await _find(database, _RESOLVE, refs)
    ]


async def are_declared(database: Database, refs: Sequence[AgentRef]) -> list[bool | None]:
    """`None` where there is no such agent."""
    return [row["declared"] if row else None for row in await _find(database, _DESCRIBE, refs)]


async def check_model(database: Database, org_id: str, model: str) -> None:
    async with database.transaction((), with_shared=True) as transaction:
        await catalogue.check_offered(transaction, org_id, [("models", model)])


async def _find(database: Database, query: Query, refs: Sequence[AgentRef]) -> list[Row | None]:
    """An agent that needs what is reserved for other orgs is not found. Runs that want the same share one lookup."""
    keys = [(ref.org_id, ref.slug, _pinned_owner(ref), ref.pin.version or None) for ref in refs]
    if not (distinct := list(dict.fromkeys(keys))):
        return []
    org_ids, slugs, owners, versions = zip(*distinct, strict=True)
    async with database.transaction(set(org_ids), with_shared=True) as transaction:
        rows = await transaction.fetch(
            query, org_ids=org_ids, slugs=slugs, owners=owners, versions=versions, places=range(len(distinct))
        )
    found = {distinct[row["place"]]: row for row in rows}
    return [found.get(key) for key in keys]


def _pinned_owner(ref: AgentRef) -> str | None:
    if not (ref.pin.version and ref.pin.HasField("shared")):
        return None
    return EVERY_ORG if ref.pin.shared else ref.org_id

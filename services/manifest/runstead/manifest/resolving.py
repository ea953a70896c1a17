"""Finding the version that a run is to use. Nothing is cached, so a publication holds from the next run on."""

import json
from collections.abc import Sequence

from runstead.internal.identity import EVERY_ORG
from runstead.internal.postgres import Database, Query, Row
from runstead.internal.v1.lease_pb2 import AgentPin
from runstead.internal.v1.resolve_pb2 import AgentRef, ResolvedAgent
from runstead.manifest import catalogue


def _lookup(columns: str) -> Query:
    """Each LIMIT keeps its subquery a lookup by key, whatever the tables held when the plan was made."""
    return Query(f"""
        SELECT wanted.place, {columns}
        FROM unnest(
            CAST(:org_ids AS text[]), CAST(:slugs AS text[]), CAST(:owners AS text[]), CAST(:versions AS integer[])
        ) WITH ORDINALITY AS wanted (org_id, slug, owner, version, place)
        LEFT JOIN LATERAL (
            SELECT org_id, version FROM agents WHERE org_id IN (wanted.org_id, '*') AND slug = wanted.slug
            ORDER BY org_id = '*' LIMIT 1
        ) AS newest ON true
        JOIN LATERAL (
            SELECT * FROM agent_versions
            WHERE org_id = coalesce(wanted.owner, newest.org_id) AND slug = wanted.slug
              AND version = coalesce(wanted.version, newest.version) LIMIT 1
        ) AS agent ON {catalogue.permits("wanted.org_id", "agent.resources")}
    """)


_DESCRIBE = _lookup("agent.declared")

_RESOLVE = _lookup("""
    agent.version, agent.org_id = '*' AS shared, agent.definition, ARRAY(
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
    async with database.transaction(EVERY_ORG) as transaction:
        await catalogue.check_offered(transaction, org_id, [("models", model)])


async def _find(database: Database, query: Query, refs: Sequence[AgentRef]) -> list[Row | None]:
    """An agent that needs what is reserved for other orgs is not found. Runs that want the same share one lookup."""
    keys = [(ref.org_id, ref.slug, _pinned_owner(ref), ref.pin.version or None) for ref in refs]
    if not (distinct := list(dict.fromkeys(keys))):
        return []
    org_ids, slugs, owners, versions = zip(*distinct, strict=True)
    async with database.transaction({*org_ids, EVERY_ORG}) as transaction:
        rows = await transaction.fetch(query, org_ids=org_ids, slugs=slugs, owners=owners, versions=versions)
    found = {distinct[row["place"] - 1]: row for row in rows}
    return [found.get(key) for key in keys]


def _pinned_owner(ref: AgentRef) -> str | None:
    if not (ref.pin.version and ref.pin.HasField("shared")):
        return None
    return EVERY_ORG if ref.pin.shared else ref.org_id

"""Pages of agents and of their versions."""

from typing import NamedTuple

from sqlalchemy import BigInteger, BindParameter, bindparam, cast, literal, select
from sqlalchemy.dialects import postgresql

from runstead.internal.identity import EVERY_ORG
from runstead.internal.postgres import Database, Query, Row, matching, or_else
from runstead.internal.postgres.pages import has_more, limit_page
from runstead.internal.refusals import Code, Refusal
from runstead.manifest.catalogue import permits
from runstead.manifest.schema import agent_versions, agents

_ORG_ID: BindParameter[str] = bindparam("org_id")
_IS_VISIBLE = (agent_versions.c.org_id == _ORG_ID) | permits(_ORG_ID, agent_versions.c.resources)

# An org's own agent hides a shared one with the same slug.
_current = (
    select(agents.c.org_id, agents.c.slug, agents.c.version)
    .ext(postgresql.distinct_on(agents.c.slug))
    .where(agents.c.org_id.in_([_ORG_ID, literal(EVERY_ORG)]), agents.c.slug > bindparam("after"))
    .order_by(agents.c.slug, agents.c.org_id == EVERY_ORG)
    .subquery("newest")
)
_AGENTS = Query(
    limit_page(
        select(agent_versions).join_from(_current, agent_versions).where(_IS_VISIBLE).order_by(_current.c.slug),
        lambda row: row.c.slug,
        "definition",
    )
)

_own = select(agents.c.org_id).where(matching(*agents.primary_key)).scalar_subquery()
_VERSIONS = Query(
    limit_page(
        select(agent_versions)
        .where(agent_versions.c.org_id == or_else(_own, EVERY_ORG), matching(agent_versions.c.slug))
        .where(agent_versions.c.version < cast(bindparam("before"), BigInteger), _IS_VISIBLE)
        .order_by(agent_versions.c.version.desc()),
        lambda row: row.c.version.desc(),
        "definition",
    )
)


class Page(NamedTuple):
    rows: list[Row]
    more: bool


async def list_agents(database: Database, org_id: str, after: str, size: int) -> Page:
    """The org's own agents, and the shared ones that it can run. `EVERY_ORG` sees all the shared ones."""
    async with database.transaction(org_id, with_shared=True) as transaction:
        return _page(await transaction.fetch(_AGENTS, org_id=org_id, after=after, size=size))


async def list_versions(database: Database, org_id: str, slug: str, before: int | None, size: int) -> Page:
    async with database.transaction(org_id, with_shared=True) as transaction:
        rows = await transaction.fetch(_VERSIONS, org_id=org_id, slug=slug, before=before or 2**31, size=size)
    if not rows and not before:
        raise Refusal(Code.AGENT_NOT_FOUND, f"there is no agent {slug!r}")
    return _page(rows)


def _page(rows: list[Row]) -> Page:
    return Page(rows, more=has_more(rows))

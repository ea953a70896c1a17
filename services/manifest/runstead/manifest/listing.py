"""Pages of agents and of their versions."""

from typing import NamedTuple

from runstead.internal.identity import EVERY_ORG
from runstead.internal.limits import MAX_BODY_BYTES, MAX_PAGE_BYTES
from runstead.internal.postgres import Database, Query, Row
from runstead.internal.refusals import Code, Refusal
from runstead.manifest.catalogue import permits

_VISIBLE = f"(agent.org_id = :org_id OR {permits(':org_id', 'agent.resources')})"


def _paged(select: str, order: str) -> Query:
    """`found` counts the rows before the limit in bytes, and includes one beyond the page if there is one."""
    return Query(f"""
        SELECT * FROM (
            SELECT *, count(*) OVER () AS found,
                   sum(octet_length(definition)) OVER (ORDER BY {order}) - octet_length(definition) AS bytes_before
            FROM ({select} ORDER BY {order} LIMIT :size + 1) AS candidates
        ) AS sized WHERE bytes_before < {MAX_PAGE_BYTES - MAX_BODY_BYTES} ORDER BY {order} LIMIT :size
    """)


_AGENTS = _paged(
    f"""
    SELECT agent.* FROM (
        SELECT DISTINCT ON (slug) org_id, slug, version FROM agents
        WHERE org_id IN (:org_id, '*') AND slug > :after ORDER BY slug, org_id = '*'
    ) AS newest JOIN agent_versions AS agent USING (org_id, slug, version) WHERE {_VISIBLE}
    """,
    order="slug",
)

_VERSIONS = _paged(
    f"""
    SELECT * FROM agent_versions AS agent
    WHERE org_id = coalesce((SELECT org_id FROM agents WHERE org_id = :org_id AND slug = :slug), '*')
      AND slug = :slug AND version < CAST(:before AS bigint) AND {_VISIBLE}
    """,
    order="version DESC",
)


class Page(NamedTuple):
    rows: list[Row]
    more: bool


async def agents(database: Database, org_id: str, after: str, size: int) -> Page:
    """The org's own agents, and the shared ones that it can run. `EVERY_ORG` sees all the shared ones."""
    async with database.transaction({org_id, EVERY_ORG}) as transaction:
        return _page(await transaction.fetch(_AGENTS, org_id=org_id, after=after, size=size))


async def versions(database: Database, org_id: str, slug: str, before: int | None, size: int) -> Page:
    async with database.transaction({org_id, EVERY_ORG}) as transaction:
        rows = await transaction.fetch(_VERSIONS, org_id=org_id, slug=slug, before=before or 2**31, size=size)
    if not rows and not before:
        raise Refusal(Code.AGENT_NOT_FOUND, f"there is no agent {slug!r}")
    return _page(rows)


def _page(rows: list[Row]) -> Page:
    return Page(rows, more=bool(rows) and rows[0]["found"] > len(rows))

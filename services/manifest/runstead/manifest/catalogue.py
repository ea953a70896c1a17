"""The models, tools, graphs and MCP servers that the project offers, and to which orgs."""

import hashlib
from collections.abc import Iterable

from runstead.internal.identity import EVERY_ORG
from runstead.internal.limits import dump_json, invalid
from runstead.internal.postgres import Query, Transaction
from runstead.internal.project import KINDS, Kind
from runstead.internal.project.sections import nearest
from runstead.internal.v1.apply_pb2 import CatalogueEntry
from runstead.manifest.publishing import Publication

_AUDITED_NAMES = 50

_ALL = Query("SELECT resource, reserved_for FROM catalogue WHERE org_id = '*'")
_CLEAR = Query("DELETE FROM catalogue WHERE org_id = '*'")
_FILL = Query("""
    INSERT INTO catalogue (org_id, resource, reserved_for)
    SELECT '*', * FROM jsonb_to_recordset(CAST(:entries AS jsonb)) AS entry (resource text, reserved_for text[])
""")


def resource(kind: str, name: str) -> str:
    return f"{kind}/{name}"


def permits(org_id: str, resources: str) -> str:
    """An SQL condition on two SQL expressions: none of the resources is reserved for other orgs."""
    return f"""NOT EXISTS (
        SELECT FROM catalogue
        WHERE catalogue.org_id = '*' AND resource = ANY({resources}) AND NOT {org_id} = ANY(reserved_for)
    )"""


async def check_offered(transaction: Transaction, org_id: str, references: Iterable[tuple[Kind, str]]) -> None:
    """To an org, what is reserved for others looks like what does not exist. A shared agent may name anything."""
    offered = {
        entry
        for entry, reserved_for in await transaction.fetch(_ALL)
        if reserved_for is None or org_id in (EVERY_ORG, *reserved_for)
    }
    for kind, name in references:
        if resource(kind, name) not in offered:
            names = [entry.partition("/")[2] for entry in offered if entry.startswith(resource(kind, ""))]
            raise invalid(f"the project offers no {KINDS[kind]} {name!r}; {nearest(name, sorted(names))}")


async def replace(publication: Publication, entries: Iterable[CatalogueEntry]) -> None:
    new = {resource(one.kind, one.name): sorted(set(one.org_ids)) if one.reserved else None for one in entries}
    old = {row["resource"]: row["reserved_for"] for row in await publication.transaction.fetch(_ALL)}
    if new == old:
        return
    rows = dump_json([{"resource": name, "reserved_for": new[name]} for name in sorted(new)])
    await publication.transaction.fetch(_CLEAR)
    await publication.transaction.fetch(_FILL, entries=rows)
    changed = sorted(name for name in new | old if new.get(name, ...) != old.get(name, ...))
    publication.audit(
        "catalogue.changed",
        changes=len(changed),
        resources=changed[:_AUDITED_NAMES],
        digest=hashlib.sha256(rows.encode()).hexdigest(),
    )

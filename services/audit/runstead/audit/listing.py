"""Pages of an org's entries, newest first."""

from dataclasses import asdict, dataclass
from datetime import datetime
from uuid import UUID

from runstead.internal.limits import MAX_BODY_BYTES, MAX_PAGE_BYTES
from runstead.internal.postgres import Database, Query, Row

# Only runs have an index, which keeps entries small. For other filters, one page looks at this many entries at most.
_WINDOW = 200_000

_CONDITIONS = {
    "run_id": "run_id = :run_id",
    "action": "action = :action",
    "actor": "actor = :actor",
    "since": "at >= :since",
    "until": "at < :until",
}
_END = Query("SELECT coalesce(max(sequence), 0) FROM audit_logs WHERE org_id = :org_id")


@dataclass(frozen=True)
class Filter:
    run_id: UUID | None
    action: str | None
    actor: str | None
    since: datetime | None
    until: datetime | None


async def page(database: Database, org_id: str, wanted: Filter, start: int | None, size: int) -> tuple[list[Row], int]:
    """Entries from the sequence number `start` back, and where the next page starts: 0 if there is none."""
    values = {name: value for name, value in asdict(wanted).items() if value is not None}
    async with database.transaction(org_id) as transaction:
        start = start or await transaction.scalar(_END, org_id=org_id) or 0
        floor = 0 if wanted.run_id else max(start - _WINDOW, 0)
        rows = await transaction.fetch(_query(values), **values, org_id=org_id, start=start, floor=floor, size=size)
    return rows, rows[-1]["sequence"] - 1 if rows and rows[0]["found"] > len(rows) else floor


def _query(values: dict[str, object]) -> Query:
    # Adding 0 hides the primary key from the planner, which would else walk the whole chain to find one run.
    sequence = "sequence + 0" if "run_id" in values else "sequence"
    conditions = "".join(f" AND {_CONDITIONS[name]}" for name in values)
    return Query(f"""
        SELECT * FROM (
            SELECT *, count(*) OVER () AS found,
                   sum(octet_length(details)) OVER (ORDER BY sequence DESC) - octet_length(details) AS bytes_before
            FROM (
                SELECT * FROM audit_logs
                WHERE org_id = :org_id AND {sequence} <= :start AND {sequence} > :floor {conditions}
                ORDER BY {sequence} DESC LIMIT :size + 1
            ) AS candidates
        ) AS sized WHERE bytes_before < {MAX_PAGE_BYTES - MAX_BODY_BYTES} ORDER BY sequence DESC LIMIT :size
    """)

"""An org's bill, by period, agent and model."""

from runstead.internal.limits import invalid
from runstead.internal.postgres import Database, Query
from runstead.internal.refusals import Code, Refusal
from runstead.internal.times import time_range
from runstead.run_api.usage.records import TOTALS
from runstead.v1.usage_service_pb2 import GetUsageRequest, UsageRow

_MAX_ROWS = 10_000

# For each word of `group_by`: the field of `UsageRow`, and the SQL that fills it.
_GROUPS = {
    **{unit: ("period", f"date_trunc('{unit}', at, 'UTC')") for unit in ("hour", "day", "month")},
    "agent": ("agent", "agent"),
    "model": ("model", "model"),
    "replay": ("replay", "is_replay"),
}


async def report_usage(database: Database, org_id: str, request: GetUsageRequest) -> list[UsageRow]:
    groups = _groups(request.group_by)
    since, until = time_range(request)
    query = Query(f"""
        SELECT {"".join(f"{sql} AS {field}, " for field, sql in groups.items())} {TOTALS}
        FROM usage_records WHERE org_id = :org_id AND at >= :since AND at < :until
        {"GROUP BY {0} ORDER BY {0}".format(", ".join(groups)) if groups else ""} LIMIT {_MAX_ROWS + 1}
    """)
    async with database.transaction(org_id) as transaction:
        rows = await transaction.fetch(query, org_id=org_id, since=since, until=until)
    if len(rows) > _MAX_ROWS:
        raise Refusal(Code.TOO_LARGE, f"the report has over {_MAX_ROWS} rows; ask for less time or fewer groups")
    return [UsageRow(**row) for row in rows]


def _groups(group_by: str) -> dict[str, str]:
    words = {word.strip().lower() for word in group_by.split(",")} - {""}
    if unknown := words - _GROUPS.keys():
        raise invalid(f"group_by takes {', '.join(_GROUPS)}; not {min(unknown)[:40]!r}")
    groups = dict(group for word, group in _GROUPS.items() if word in words)
    if len(groups) < len(words):
        raise invalid("group_by takes only one of hour, day and month")
    return groups

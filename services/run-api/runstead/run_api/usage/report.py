"""An org's bill, by period, agent and model."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, bindparam, func

from runstead.internal.limits import invalid, time_range
from runstead.internal.postgres import Database, QueryVariants, matching
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.usage.records import USAGE
from runstead.run_api.usage.tables import usage_records
from runstead.v1.usage_service_pb2 import GetUsageRequest, UsageRow

_MAX_ROWS = 10_000

_UNITS = ("hour", "day", "month")

# The columns that a report can be grouped by, under their names in `UsageRow`.
_GROUPS = {
    "period": func.date_trunc(bindparam("unit"), usage_records.c.at, "UTC"),
    "agent": usage_records.c.agent,
    "model": usage_records.c.model,
    "replay": usage_records.c.is_replay,
}


def _report(group_by: Sequence[str]) -> Select[Any]:
    groups = [_GROUPS[name].label(name) for name in group_by]
    return (
        USAGE.add_columns(*groups)
        .where(matching(usage_records.c.org_id))
        .where(usage_records.c.at >= bindparam("since"), usage_records.c.at < bindparam("until"))
        .group_by(*groups)
        .order_by(*groups)
        .limit(_MAX_ROWS + 1)
    )


_REPORT = QueryVariants(_report, _GROUPS)


async def report_usage(database: Database, org_id: str, request: GetUsageRequest) -> list[UsageRow]:
    groups, unit = _parse_group_by(request.group_by)
    since, until = time_range(request)
    async with database.transaction(org_id) as transaction:
        rows = await transaction.fetch(_REPORT.using(groups), org_id=org_id, unit=unit, since=since, until=until)
    if len(rows) > _MAX_ROWS:
        raise Refusal(Code.TOO_LARGE, f"the report has over {_MAX_ROWS} rows; ask for less time or fewer groups")
    return [UsageRow(**row) for row in rows]


def _parse_group_by(group_by: str) -> tuple[set[str], str | None]:
    """The groups, and the unit of the period if that is one of them."""
    allowed = (*_UNITS, "agent", "model", "replay")
    words = {word.strip().lower() for word in group_by.split(",")} - {""}
    if unknown := words.difference(allowed):
        raise invalid(f"group_by takes {', '.join(allowed)}; not {min(unknown)[:40]!r}")
    if len(units := words.intersection(_UNITS)) > 1:
        raise invalid("group_by takes only one of hour, day and month")
    return {"period" if word in units else word for word in words}, min(units, default=None)

"""The rows of `usage_records`, and their sums."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any

from prometheus_client import Counter
from sqlalchemy import ColumnElement, Text, any_, bindparam, case, cast, func, select

from runstead.internal.postgres import Query, Row, bulk_insert
from runstead.run_api.ledger import Change, LockedRun
from runstead.run_api.ledger.tables import agent_runs, same_run
from runstead.run_api.usage.tables import monthly_costs, usage_records
from runstead.v1.trace_pb2 import ModelCall

_TOKENS = ("prompt_tokens", "completion_tokens", "cached_tokens")


def as_decimal_text(amount: ColumnElement[Any]) -> ColumnElement[str]:
    """Money as the API shows it, with no trailing zeros."""
    return cast(func.trim_scale(amount), Text)


def _sum(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """Zero if there were no calls, and NULL if no call has a figure."""
    return case((func.count() == 0, 0), else_=func.sum(column))


# The fields of `Usage`, over some rows of `usage_records`.
USAGE = select(
    func.count().label("model_calls"),
    *(_sum(usage_records.c[name]).label(name) for name in _TOKENS),
    as_decimal_text(_sum(usage_records.c.cost_usd)).label("cost_usd"),
    (func.count() - func.count(usage_records.c.prompt_tokens)).label("calls_without_tokens"),
    (func.count() - func.count(usage_records.c.cost_usd)).label("calls_without_cost"),
)
# To be joined to `agent_runs`.
USAGE_OF_RUN = USAGE.where(same_run(usage_records, agent_runs)).lateral("used")
_TOTALS = USAGE_OF_RUN.c.keys()

_INSERT = bulk_insert(usage_records, on_conflict="skip")

_SPENT_THIS_MONTH = Query(
    select(monthly_costs.c.org_id, func.sum(monthly_costs.c.cost_usd))
    .where(monthly_costs.c.org_id == any_(bindparam("org_ids")))
    .where(monthly_costs.c.month == func.date_trunc("month", func.now(), "UTC"))
    .group_by(monthly_costs.c.org_id)
)

_TOKENS_USED = Counter("runstead_model_tokens", "Tokens that providers reported.", ["kind"])
_USED = {name: _TOKENS_USED.labels(name.removesuffix("_tokens")) for name in _TOKENS}
_COST = Counter("runstead_model_cost_usd", "The known cost of model calls. The bill is `/usage`, not this.")


def totals_of(row: Row) -> dict[str, Any]:
    return {name: row[name] for name in _TOTALS}


def bill(change: Change, run: LockedRun, call: ModelCall) -> None:
    tokens = {name: getattr(call, name) for name in _TOKENS if call.HasField(name)}  # type: ignore[arg-type]
    cost_usd = Decimal(call.cost_usd) if call.cost_usd else None
    change.sql.defer(
        _INSERT,
        org_id=run.org_id,
        run_id=run.run_id,
        model_call_id=call.model_call_id,
        at=change.now,
        agent=run.agent,
        model=call.model,
        is_replay=run.is_replay,
        cost_usd=cost_usd,
        price=call.price_json or None,
        **tokens,
    )

    def report() -> None:
        for name, count in tokens.items():
            _USED[name].inc(max(count, 0))
        _COST.inc(float(cost_usd or 0))

    change.after_commit.append(report)


async def budgets_left(change: Change, runs: Collection[LockedRun]) -> dict[str, Decimal]:
    """For those of the runs' orgs that have a monthly budget, counting what this change has billed."""
    budgets = {run.org_id: run.monthly_budget_usd for run in runs if run.monthly_budget_usd is not None}
    if budgets:
        for org_id, spent in await change.sql.fetch(_SPENT_THIS_MONTH, org_ids=list(budgets)):
            budgets[org_id] -= spent
    return budgets

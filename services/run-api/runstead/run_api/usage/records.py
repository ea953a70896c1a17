"""The rows of `usage_records`, and their sums."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any

from prometheus_client import Counter

from runstead.internal.postgres import Query, Row, insert
from runstead.run_api.ledger import Change, LockedRun
from runstead.v1.trace_pb2 import ModelCall

# The fields of `Usage`, over some rows of `usage_records`.
TOTALS = """
    count(*) AS model_calls,
    CASE WHEN count(*) = 0 THEN 0 ELSE sum(prompt_tokens) END AS prompt_tokens,
    CASE WHEN count(*) = 0 THEN 0 ELSE sum(completion_tokens) END AS completion_tokens,
    CASE WHEN count(*) = 0 THEN 0 ELSE sum(cached_tokens) END AS cached_tokens,
    CASE WHEN count(*) = 0 THEN '0' ELSE trim_scale(sum(cost_usd))::text END AS cost_usd,
    count(*) - count(prompt_tokens) AS calls_without_tokens,
    count(*) - count(cost_usd) AS calls_without_cost
"""
_TOKENS = ("prompt_tokens", "completion_tokens", "cached_tokens")
_TOTALS = ("model_calls", *_TOKENS, "cost_usd", "calls_without_tokens", "calls_without_cost")

_INSERT = insert(
    "usage_records",
    {
        "org_id": "text",
        "run_id": "uuid",
        "model_call_id": "uuid",
        "at": "timestamptz",
        "agent": "text",
        "model": "text",
        "is_replay": "bool",
        **dict.fromkeys(_TOKENS, "int"),
        "cost_usd": "numeric",
        "price": "json",
    },
    key=("org_id", "run_id", "model_call_id"),
    on_conflict="DO NOTHING",
)

_SPENT_THIS_MONTH = Query("""
    SELECT org_id, sum(cost_usd) FROM monthly_costs
    WHERE org_id = ANY(:org_ids) AND month = date_trunc('month', now(), 'UTC') GROUP BY org_id
""")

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
        await change.sql.flush()
        for org_id, spent in await change.sql.fetch(_SPENT_THIS_MONTH, org_ids=list(budgets)):
            budgets[org_id] -= spent
    return budgets

"""`runstead usage`."""

from typing import Annotated

import typer

from runstead._remote.options import AsJson, Since, Until
from runstead._remote.server import Server, calls_api
from runstead._remote.tables import print_table
from runstead._remote.text import count, dollars, print_json

_GROUPS = {"period": "Period (UTC)", "agent": "Agent", "model": "Model", "replay": "Replay"}
_COUNTS = {"model_calls": "Calls", "prompt_tokens": "Prompt tokens", "completion_tokens": "Completion tokens"}


@calls_api
def usage(
    server: Server,
    group_by: Annotated[
        list[str] | None, typer.Option(help="agent, model, replay, and one of hour, day and month. Commas or repeats.")
    ] = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Show the org's tokens and cost."""
    report = server.api().get("/usage", group_by=",".join(group_by or ()), since=since, until=until)
    if as_json:
        print_json(report)
        return
    totals = [{**row, "period": row["period"] and row["period"][:16].replace("T", " ")} for row in report["usage"]]
    groups = [name for name in _GROUPS if any(row[name] is not None for row in totals)]
    rows = [
        [*(row[name] for name in groups), *(count(row[name]) for name in _COUNTS), dollars(row["cost_usd"])]
        for row in totals
        if row["model_calls"]
    ]
    numbers = [*_COUNTS.values(), "Cost"]
    print_table([*(_GROUPS[name] for name in groups), *numbers], rows, empty="No model calls.", numbers=numbers)
    if unpriced := sum(row["calls_without_cost"] for row in totals):
        print(f"The cost leaves out {unpriced:,} calls that have no price or no token count.")

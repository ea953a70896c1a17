"""How long another org's run waits while one org has a long backlog."""

import statistics
from functools import partial

from bench.checks import require, until
from bench.contenders.runstead import ORG, Runstead
from bench.contenders.site import Site
from bench.figures import Figure
from bench.scale.cloning import count_runs
from bench.sizes import Sizes

_SLOTS = 16
_NEWCOMERS = 5
_WAITS = "SELECT extract(epoch FROM started_at - created_at)::float FROM run_api.agent_runs WHERE org_id <> $1"
_LENGTHS = """
    SELECT extract(epoch FROM finished_at - started_at)::float FROM run_api.agent_runs
    WHERE org_id = $1 AND finished_at IS NOT NULL
"""


async def fairness(site: Site, sizes: Sizes) -> list[Figure]:
    runstead = await Runstead.start(site, worker_settings={"RUNSTEAD_WORKER_CONCURRENCY": str(_SLOTS)})
    while (missing := sizes.backlog - await count_runs(runstead.database, "queued")) > 0:
        await runstead.submit(runstead.tickets(missing + sizes.backlog // 10), agent="paced")
    for number in range(_NEWCOMERS):
        ticket, org = runstead.tickets(1), f"newcomer-{number}"
        await runstead.submit(ticket, agent="paced", org=org)
        await until("the newcomer's run to end", partial(runstead.have_ended, ticket, org))

    queued = await count_runs(runstead.database, "queued")
    require(queued > 0, "the backlog ran out")
    length = statistics.median(row[0] for row in await runstead.database.fetch(_LENGTHS, ORG))
    longest = max(row[0] for row in await runstead.database.fetch(_WAITS, ORG))
    return [
        Figure(f"Runs of one org still queued afterwards, for {2 * _SLOTS} slots", queued),
        Figure("A run's length, p50", length, "s"),
        Figure(f"Longest wait of {_NEWCOMERS} other orgs' runs", longest, "s"),
        Figure("That wait over a run's length", longest / length, "×", at_most=2),
    ]

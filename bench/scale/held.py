"""Many runs at once on one worker, with a model that takes 5 s."""

import asyncio
import time

from bench.checks import until
from bench.contenders.runstead import Runstead
from bench.contenders.site import Site
from bench.figures import Figure
from bench.meters import resident_mib
from bench.scale.cloning import count_runs
from bench.sizes import Sizes


async def held(site: Site, sizes: Sizes) -> list[Figure]:
    runstead = await Runstead.start(site, workers=1, worker_settings={"RUNSTEAD_WORKER_CONCURRENCY": str(sizes.held)})
    tickets, running, memory = runstead.tickets(sizes.held), [], []
    started = time.monotonic()
    submitting = asyncio.create_task(runstead.submit(tickets, agent="slow"))

    async def sample() -> bool:
        running.append(await count_runs(runstead.database, "running"))
        memory.append(resident_mib(runstead.processes["worker"]))
        return submitting.done() and (bool(submitting.exception()) or await runstead.have_ended(tickets))

    await until("the runs to end", sample, every=0.25)
    await submitting
    seconds = time.monotonic() - started
    await runstead.check(tickets)
    retried = await runstead.database.fetchval("SELECT count(*) FROM run_api.agent_runs WHERE attempt > 1")
    return [
        Figure("Most runs running at once", max(running), at_least=sizes.held),
        Figure("The worker's peak memory", max(memory), "MiB", at_most=1024),
        Figure("Runs that lost a lease", retried, at_most=0),
        Figure("Time for all, of which each spends 15 s in the model", seconds, "s"),
    ]

"""Runs created faster than they can be executed: queued without a quota, and refused with one."""

import asyncio
import itertools
import time
from collections import Counter

from bench.comparison import warm_up
from bench.contenders.runstead import ORG, Runstead
from bench.contenders.site import Site
from bench.figures import Figure
from bench.http import fan_out
from bench.meters import resident_mib
from bench.scale.cloning import count_runs
from bench.sizes import Sizes

_CLIENTS = 256
_REFUSALS = (429, 503)


async def overload(site: Site, sizes: Sizes) -> list[Figure]:
    runstead = await Runstead.start(site)
    await warm_up(runstead)
    services = [pid for name, pids in runstead.processes.items() if name != "postgres" for pid in pids]
    accepted: list[int] = []
    statuses: Counter[int] = Counter()
    memory: list[float] = []

    async def create(ticket: int) -> None:
        response = await runstead.try_create(ticket)
        statuses[response.status] += 1
        if response.status not in _REFUSALS:
            runstead.run_ids[ticket] = response.json()["run_id"]
            accepted.append(ticket)

    async def flood(seconds: float) -> None:
        deadline = time.monotonic() + seconds
        tickets = (runstead.tickets(1)[0] for _ in itertools.count())
        flooding = asyncio.create_task(
            fan_out(create, itertools.takewhile(lambda _: time.monotonic() < deadline, tickets), _CLIENTS)
        )
        while not flooding.done():
            await asyncio.wait([flooding], timeout=0.5)
            memory.append(resident_mib(services))
        await flooding

    await flood(sizes.overload_seconds)
    backlog, early = await count_runs(runstead.database, "queued"), max(memory[: len(memory) // 4 + 1])
    figures = [
        Figure(f"Runs accepted in {sizes.overload_seconds} s from {_CLIENTS} clients", len(accepted)),
        Figure("Requests refused meanwhile", statuses.total() - len(accepted)),
        Figure("Runs queued at the end; with none it was no overload", backlog, at_least=1),
    ]

    statuses.clear()
    quota = {"max_queued": max(1, backlog // 2)}
    (await runstead.http.request("PUT", f"/orgs/{ORG}/quota", runstead.bearer("operator"), quota)).json()
    await flood(sizes.overload_seconds / 4)
    await runstead.wait(accepted)
    await runstead.check(accepted)
    return [
        *figures,
        Figure("Requests refused with 429 once `max_queued` is half that backlog", statuses[429], at_least=1),
        Figure("Peak memory of the services and NATS, first quarter", early, "MiB"),
        Figure("Peak memory of the services and NATS, throughout", max(memory), "MiB"),
        Figure("Peak memory, throughout over first quarter", max(memory) / early, "×", at_most=1.1),
    ]

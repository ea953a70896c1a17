"""Many open event streams on one gateway, each on a waiting run of its own."""

import asyncio
from functools import partial

from bench.checks import require, until
from bench.contenders.runstead import Runstead
from bench.contenders.site import Site
from bench.figures import Figure
from bench.http import Connection, fan_out
from bench.meters import idle_cpu_percent, resident_mib
from bench.sizes import Sizes

_STREAMS_PER_ORG = 1000  # the default limit
_CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"


def _org(ticket: int) -> str:
    return f"shop-{ticket // _STREAMS_PER_ORG}"


async def streams(site: Site, sizes: Sizes) -> list[Figure]:
    runstead = await Runstead.start(site)
    tickets = runstead.tickets(sizes.streams)
    for first in tickets[::_STREAMS_PER_ORG]:
        share = tickets[first : first + _STREAMS_PER_ORG]
        await runstead.submit(share, agent="guarded", org=_org(first))
        await until("the runs to wait", partial(runstead.have_ended, share, _org(first)), every=0.2)

    async def follow(ticket: int) -> Connection:
        stream = await runstead.http.connect()
        site.callback(stream.close)
        stream.send("GET", f"/runs/{runstead.run_ids[ticket]}/events", runstead.bearer(org=_org(ticket)))
        await stream.read_until(lambda response: b"run.waiting" in response.body)
        return stream

    async def cancel(ticket: int) -> None:
        await runstead.post(f"/runs/{runstead.run_ids[ticket]}/cancel", org=_org(ticket))
        await open_streams[ticket].read_until(lambda response: response.complete)
        require(b"run.cancelled" in open_streams[ticket].response.body, "a stream closed before its last event")

    connections = await runstead.database.fetchval(_CONNECTIONS)
    async with asyncio.timeout(300):
        open_streams = await fan_out(follow, tickets)
        figures = [
            Figure("Open streams", len(open_streams)),
            Figure("CPU of all processes meanwhile", await idle_cpu_percent(runstead.processes), "% of a core"),
            Figure("The gateway's memory", resident_mib(runstead.processes["gateway"]), "MiB", at_most=500),
            Figure("run-api's memory", resident_mib(runstead.processes["run-api"]), "MiB"),
            Figure("Database connections before", connections),
            Figure("Database connections with the streams open", await runstead.database.fetchval(_CONNECTIONS)),
        ]
        await fan_out(cancel, tickets, lanes=64)
    runstead.require_no_restart()
    return figures

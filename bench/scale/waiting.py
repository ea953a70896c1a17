"""What runs that wait for an approval cost while they wait."""

from bench.checks import require, say
from bench.contenders.runstead import Runstead
from bench.contenders.site import Site
from bench.figures import Figure
from bench.http import fan_out
from bench.meters import idle_cpu_percent, resident_mib
from bench.scale.cloning import clone_runs, count_runs
from bench.sizes import Sizes


async def waiting(site: Site, sizes: Sizes) -> list[Figure]:
    runstead = await Runstead.start(site)
    # As many runs that end come first, so that the workers' heaps have already grown to fit such a burst.
    await runstead.run(runstead.tickets(sizes.waiting_real))
    cpu_before, memory_before = await idle_cpu_percent(runstead.processes), resident_mib(runstead.processes["worker"])

    tickets = runstead.tickets(sizes.waiting_real)
    await runstead.submit(tickets, agent="guarded")
    await runstead.wait(tickets)
    say(f"cloning them to {sizes.waiting:,} waiting runs")
    originals = [runstead.run_ids[ticket] for ticket in tickets]
    copies = sizes.waiting - len(originals)
    await clone_runs(runstead.database, originals, copies, in_full=copies)
    cpu, memory = await idle_cpu_percent(runstead.processes), resident_mib(runstead.processes["worker"])
    parked = await count_runs(runstead.database, "waiting_for_user")
    require(parked >= sizes.waiting, f"only {parked} runs are waiting")

    async def approve(run_id: str) -> None:
        (question,) = (await runstead.get(f"/runs/{run_id}"))["pending"]
        decision = {"pending_id": question["pending_id"], "decision": "approve"}
        await runstead.post(f"/runs/{run_id}/resume", decision, role="approver")

    await fan_out(approve, originals[:100])
    await runstead.wait(tickets[:100])
    await runstead.check(tickets[:100])
    return [
        Figure("Waiting runs", parked),
        Figure("Real runs among them; the rest are clones with every record", len(originals)),
        Figure("Two workers' memory with none", memory_before, "MiB"),
        Figure("Two workers' memory with all", memory, "MiB"),
        Figure("Workers' memory, all over none", memory / memory_before, "×", at_most=1.1),
        Figure("Idle CPU of all processes with none", cpu_before, "% of a core"),
        Figure("Idle CPU of all processes with all", cpu, "% of a core"),
        Figure("Idle CPU that waiting adds", cpu - cpu_before, "% of a core", at_most=1),
    ]

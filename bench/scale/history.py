"""Whether a database full of finished runs is slower than an empty one."""

import random
import statistics

from bench.checks import require, say
from bench.comparison import under_load, warm_up
from bench.contenders.runstead import Runstead
from bench.contenders.site import Site
from bench.figures import Figure
from bench.meters import MIB, milliseconds
from bench.scale.cloning import clone_runs, count_runs
from bench.sizes import Sizes

_ORIGINALS = 200
_READS = 200
_THROUGHPUT = "Throughput"


async def history(site: Site, sizes: Sizes) -> list[Figure]:
    runstead = await Runstead.start(site)
    batch = round(await warm_up(runstead) * sizes.load_seconds)
    tickets = runstead.tickets(_ORIGINALS)
    await runstead.run(tickets)
    originals = [runstead.run_ids[ticket] for ticket in tickets]
    empty = await _speeds(runstead, batch, originals)

    say(f"cloning {sizes.stored:,} runs, {sizes.stored_in_full:,} of them with every record")
    clones = await clone_runs(runstead.database, originals, sizes.stored, sizes.stored_in_full)
    stored = await count_runs(runstead.database, "succeeded")
    full = await _speeds(runstead, batch, random.Random(0).sample(clones, min(_READS, len(clones))))

    figures = [
        Figure("Finished runs stored", stored),
        Figure("Clones among them with every record; the other clones are a run and its thread alone", len(clones)),
        Figure("Database size", sum((await runstead.stored_bytes()).values()) / MIB, "MiB"),
    ]
    for name in empty:
        unit, at_least, at_most = ("runs/s", 0.8, None) if name == _THROUGHPUT else ("ms", None, 1.2)
        figures += [
            Figure(f"{name}, nearly empty", empty[name], unit),
            Figure(f"{name}, full", full[name], unit),
            Figure(f"{name}, full over nearly empty", full[name] / empty[name], "×", at_least, at_most),
        ]
    return figures


async def _speeds(runstead: Runstead, batch: int, run_ids: list[str]) -> dict[str, float]:
    async def p50(paths: list[str]) -> float:
        return statistics.median([await milliseconds(runstead.get(path, "auditor")) for path in paths])

    trace = await runstead.get(f"/runs/{run_ids[0]}/trace", "auditor")
    require(len(trace["model_calls"][-1]["prompt"]) == 6, f"the trace of {run_ids[0]} is not whole")
    return {
        _THROUGHPUT: statistics.median([(await under_load(runstead, batch)).runs_per_second for _ in range(3)]),
        "Get, p50": await p50([f"/runs/{run_id}" for run_id in run_ids]),
        "List, p50": await p50(["/runs"] * len(run_ids)),
        "List with a filter that nothing matches, p50": await p50(["/runs?status=failed"] * len(run_ids)),
        "Trace, p50": await p50([f"/runs/{run_id}/trace" for run_id in run_ids]),
    }

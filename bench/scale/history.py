"""Whether a database full of finished runs is slower than an empty one. Two stacks take turns, so drift hits both."""

import random
import statistics
from collections.abc import Sequence

from bench.checks import require, say
from bench.comparison import under_load, warm_up
from bench.contenders.runstead import Runstead
from bench.contenders.site import Site
from bench.figures import Figure
from bench.meters import MIB, milliseconds
from bench.scale.cloning import clone_runs, count_runs
from bench.sizes import Sizes

_READS = 200
_READ_PATHS = {
    "Get": "/runs/{}",
    "Trace": "/runs/{}/trace",
    "List": "/runs",
    "List with a filter that nothing matches": "/runs?status=failed",
}


async def history(site: Site, sizes: Sizes) -> list[Figure]:
    empty, full = await Runstead.start(await site.enter_async_context(Site())), await Runstead.start(site)
    batch = round(min([await warm_up(side) for side in (empty, full)]) * sizes.load_seconds)
    say(f"cloning {sizes.stored:,} runs, {sizes.stored_in_full:,} of them with every record")
    clones = await clone_runs(full.database, await _new_runs(full), sizes.stored, sizes.stored_in_full)
    await _new_runs(empty)
    await empty.database.execute("VACUUM (ANALYZE)")
    figures = [
        Figure("Finished runs stored", await count_runs(full.database, "succeeded")),
        Figure("Clones among them with every record", len(clones)),
        Figure("Database size", sum((await full.stored_bytes()).values()) / MIB, "MiB"),
    ]

    rates = [[(await under_load(side, batch)).runs_per_second for side in (empty, full)] for _ in range(3)]
    figures += _compare("Throughput", "runs/s", rates, at_least=0.8)

    recent, recent_in_full = await _new_runs(empty), await _new_runs(full)
    for name, path in _READ_PATHS.items():
        times = await _read(path, {empty: recent, full: recent_in_full})
        figures += _compare(f"{name}, p50", "ms", times, at_most=1.2)

    old = random.Random(0).sample(clones, min(2 * _READS, len(clones)))
    for name, unread in ("Get", old[::2]), ("Trace", old[1::2]):
        times = await _read(_READ_PATHS[name], {empty: recent, full: unread})
        figures += _compare(f"{name} of an old run, p50", "ms", times, at_most=1.2)
    trace = await full.get(f"/runs/{old[0]}/trace", "auditor")
    require(len(trace["model_calls"][-1]["prompt"]) == 6, f"the trace of {old[0]} is not whole")
    return figures


async def _new_runs(runstead: Runstead) -> list[str]:
    tickets = runstead.tickets(_READS)
    await runstead.run(tickets)
    return [runstead.run_ids[ticket] for ticket in tickets]


async def _read(path: str, run_ids: dict[Runstead, list[str]]) -> list[list[float]]:
    return [
        [await milliseconds(side.get(path.format(ids[turn]), "auditor")) for side, ids in run_ids.items()]
        for turn in range(min(map(len, run_ids.values())))
    ]


def _compare(name: str, unit: str, pairs: Sequence[Sequence[float]], **bounds: float) -> list[Figure]:
    empty, full = map(statistics.median, zip(*pairs, strict=True))
    return [
        Figure(f"{name}, nearly empty", empty, unit),
        Figure(f"{name}, full", full, unit),
        Figure(f"{name}, full over nearly empty", full / empty, "×", **bounds),
    ]

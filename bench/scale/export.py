"""Whether an export's memory grows with its size."""

import asyncio
import sys
import time

import psutil

from bench.agents.tickets import PROMPT
from bench.checks import require
from bench.contenders.runstead import Runstead
from bench.contenders.site import Site
from bench.figures import Figure
from bench.meters import resident_mib
from bench.scale.cloning import clone_runs
from bench.sizes import Sizes

# Otherwise the export would drop the copies as duplicates.
_MAKE_DISTINCT = """
    UPDATE run_api.contents
    SET body = convert_to(replace(convert_from(body, 'UTF8'), $1, run_id::text), 'UTF8')
    WHERE position(convert_to($1, 'UTF8') IN body) > 0
"""


async def export(site: Site, sizes: Sizes) -> list[Figure]:
    runstead = await Runstead.start(site)
    await runstead.run(runstead.tickets(20))
    originals, count = list(runstead.run_ids.values()), sizes.exported
    await clone_runs(
        runstead.database, originals, count - len(originals), count - len(originals), ("model_calls", "contents")
    )
    await runstead.database.execute(_MAKE_DISTINCT, PROMPT)

    file, started = site.folder / "export.jsonl", time.monotonic()
    token = runstead.bearer("auditor")["Authorization"].removeprefix("Bearer ")
    command = await site.spawn(
        sys.executable,
        "-P",
        "-m",
        "runstead.cli",
        "export",
        "-o",
        file,
        RUNSTEAD_URL=runstead.url,
        RUNSTEAD_TOKEN=token,
    )
    watched = {name: runstead.processes[name] for name in ("run-api", "gateway")} | {"the command": [command.pid]}
    samples: list[dict[str, float]] = []
    while command.returncode is None:
        try:
            samples.append({name: resident_mib(pids) for name, pids in watched.items()})
        except psutil.NoSuchProcess:
            await command.wait()
        await asyncio.sleep(0.1)
    require(command.returncode == 0, "the export failed")
    with file.open("rb") as lines:
        require(sum(1 for _ in lines) == count, "the export does not have a line for each run")

    figures = [Figure("Runs exported", count), Figure("Rate", count / (time.monotonic() - started), "runs/s")]
    for name in watched:
        early, peak = (max(sample[name] for sample in part) for part in (samples[: len(samples) // 5 + 1], samples))
        figures += [
            Figure(f"Peak memory of {name}", peak, "MiB"),
            Figure("over that of the first fifth", peak / early, "×", at_most=1.1),
        ]
    return figures

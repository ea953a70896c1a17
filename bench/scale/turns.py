"""Whether a thread costs more to read and to store, the more turns it has had."""

import statistics
import time
import uuid

from bench.checks import require
from bench.contenders.runstead import Runstead
from bench.contenders.site import Site
from bench.figures import Figure
from bench.sizes import Sizes

_READS = 100
_ABOUT_THE_SAME = 1.5
# Without indexes and free space, which grow in leaps.
_STORED = " + ".join(
    f"(SELECT coalesce(sum(pg_column_size(one.*)), 0) FROM run_api.{table} AS one)"
    for table in ("run_events", "contents", "checkpoints", "checkpoint_writes", "agent_runs", "run_segments")
)


async def turns(site: Site, sizes: Sizes) -> list[Figure]:
    runstead = await Runstead.start(site)
    short, long = sizes.turns // 10, sizes.turns
    figures, read_ms, stored = [], [], []
    for count in (short, long):
        read_ms.append(await _read_ms(runstead, await _talk(runstead, "forgetful", count)))
        before = await runstead.database.fetchval(f"SELECT {_STORED}")
        whole_ms = await _read_ms(runstead, await _talk(runstead, "remembering", count))
        stored.append((await runstead.database.fetchval(f"SELECT {_STORED}") - before) / count)
        figures += [
            Figure(f"After {count} turns: reading a state that has not grown", read_ms[-1], "ms"),
            Figure(f"After {count} turns: reading a state with every message", whole_ms, "ms"),
            Figure(f"After {count} turns: stored per turn, with every message", stored[-1], "bytes"),
        ]
    return [
        *figures,
        Figure(
            "Reading a state that has not grown, long over short", read_ms[1] / read_ms[0], "×", at_most=_ABOUT_THE_SAME
        ),
        Figure("Stored per turn, long over short", stored[1] / stored[0], "×", at_most=_ABOUT_THE_SAME),
    ]


async def _talk(runstead: Runstead, agent: str, count: int) -> str:
    """Each turn records the mode `values`, in which every step repeats the whole state."""
    thread = f"/langgraph/threads/{uuid.uuid4()}"
    for turn in range(count):
        message = {"role": "user", "content": f"Turn {turn}. " * 20}
        run = {"assistant_id": agent, "input": {"messages": [message]}, "if_not_exists": "create"}
        await runstead.post(f"{thread}/runs", run)
    last = (await runstead.get(f"{thread}/runs?limit=1"))[0]
    await runstead.get(f"/runs/{last['run_id']}?wait=300")
    messages = (await runstead.get(f"{thread}/state"))["values"]["messages"]
    require(messages[-1]["content"].startswith(f"You said: Turn {count - 1}."), "the last turn has no reply")
    return thread


async def _read_ms(runstead: Runstead, thread: str) -> float:
    seconds = []
    for _ in range(_READS):
        began = time.perf_counter()
        await runstead.http.request("GET", f"{thread}/state", runstead.bearer())
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1000

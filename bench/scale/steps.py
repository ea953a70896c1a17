"""Whether a step costs more late in a long run. LangGraph's own cost grows, so it is measured and set apart."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from bench.checks import require
from bench.comparison import warm_up
from bench.contenders.contender import Contender
from bench.contenders.libraries import Bare
from bench.contenders.runstead import Runstead
from bench.contenders.site import Site
from bench.figures import Figure
from bench.meters import cpu_seconds, growth
from bench.sizes import Sizes

_ABOUT_LINEAR = 1.5


async def steps(site: Site, sizes: Sizes) -> list[Figure]:
    runstead, bare = await Runstead.start(site), await Bare.start(await site.enter_async_context(Site()))
    await warm_up(runstead)
    await warm_up(bare)
    figures, own, stored = [], [], []
    for length, runs in ((sizes.steps // 10, 20), (sizes.steps, 2)):
        lookups = max(1, (length - 2) // 2)  # a model step and a tool step each, and three more steps at the end
        taken = runs * (2 * lookups + 3)
        before = await runstead.stored_bytes()
        total = await _cpu_ms(runstead, partial(runstead.submit, agent="long", lookups=lookups), runs) / taken
        stored.append(sum(growth(before, await runstead.stored_bytes(), per=taken).values()))
        await _require_full_prompt(runstead, lookups)
        langgraph = await _cpu_ms(bare, partial(bare.submit, lookups=lookups), runs) / taken
        own.append(total - langgraph)
        figures += [
            Figure(f"At {taken // runs:,} steps: stored per step", stored[-1], "bytes"),
            Figure(f"At {taken // runs:,} steps: bare LangGraph's CPU per step", langgraph, "ms"),
            Figure(f"At {taken // runs:,} steps: CPU per step that Runstead adds", own[-1], "ms"),
        ]
    return [
        *figures,
        Figure("Stored per step, long over short", stored[1] / stored[0], "×", at_most=_ABOUT_LINEAR),
        Figure("Added CPU per step, long over short", own[1] / own[0], "×", at_most=_ABOUT_LINEAR),
    ]


async def _cpu_ms(contender: Contender, submit: Callable[[Sequence[int]], Awaitable[None]], runs: int) -> float:
    """Two runs at a time at either length, so that batching helps both alike."""
    tickets, before = contender.tickets(runs), cpu_seconds(contender.processes)
    for first in range(0, runs, 2):
        await submit(tickets[first : first + 2])
        await contender.wait(tickets[first : first + 2])
    used = sum(growth(before, cpu_seconds(contender.processes)).values()) * 1000
    await contender.check(tickets)
    return used


async def _require_full_prompt(runstead: Runstead, lookups: int) -> None:
    trace = f"/runs/{runstead.run_ids[runstead.issued - 1]}/trace"
    page = await runstead.get(f"{trace}?omit_prompts=true", "auditor")
    calls = page["model_calls"]
    while token := page.get("next_page_token"):
        page = await runstead.get(f"{trace}?omit_prompts=true&page_token={token}", "auditor")
        calls += page["model_calls"]
    require(len(calls) == lookups + 2, f"the trace has {len(calls)} model calls, not {lookups + 2}")
    page = await runstead.get(f"{trace}?model_call_id={calls[-1]['model_call_id']}", "auditor")
    messages = len(page["model_calls"][0]["prompt"])
    require(messages == 2 * lookups + 4, f"the last prompt has {messages} messages, not {2 * lookups + 4}")

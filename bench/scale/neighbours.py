"""A well-behaved org's latency, alone and then beside each of five bad neighbours, all on one worker."""

import asyncio
import statistics
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

import psutil

from bench.checks import require, say, until
from bench.contenders.runstead import ORG, Runstead
from bench.contenders.site import Site
from bench.figures import Figure
from bench.http import fan_out
from bench.sizes import Sizes

_NEIGHBOUR = "neighbour"
_RUNS_PER_SECOND = 10
_SEARCHES = 30
# The first two are of the worker itself, and make the run a suspect. The third is of a process that it has to itself.
_CRASHES_UNTIL_FOUND = 3

_STATUS = "SELECT status FROM run_api.agent_runs WHERE org_id = $1 AND run_id = $2"
_CRASHES = "SELECT crashes FROM run_api.run_counters WHERE org_id = $1 AND run_id = $2"
_FINISHED_AT = """
    SELECT run_id::text, extract(epoch FROM finished_at)::float FROM run_api.agent_runs
    WHERE org_id = $1 AND run_id = ANY($2)
"""
_FILL_STORE = """
    INSERT INTO run_api.store_items (org_id, namespace, key, replay_id, value, created_at, updated_at)
    SELECT $1, 'customers.' || n % 1000 || '.', n, '',
           json_build_object('cents', n, 'note', repeat(md5(n::text), 30)), now(), now()
    FROM generate_series(1, $2) AS n
"""


async def neighbours(site: Site, sizes: Sizes) -> list[Figure]:
    runstead = await Runstead.start(site, workers=1)
    neighbour = _Neighbour(runstead, sizes)
    await neighbour.fill_store()

    quiet = await _latencies_during(runstead, partial(asyncio.sleep, sizes.neighbour_seconds))
    figures = [Figure(f"Alone: p95 of {len(quiet)} runs", _p95(quiet), "s")]

    async def measure(title: str, misbehave: Callable[[], Awaitable[None]]) -> None:
        seconds = await _latencies_during(runstead, misbehave)
        say(f"beside {title}: p95 {_p95(seconds):.2f} s, against {_p95(quiet):.2f} s alone")
        figures.append(Figure(f"Beside {title}: p95 of {len(seconds)} runs", _p95(seconds), "s"))
        figures.append(Figure("The slowest of them", max(seconds), "s"))
        figures.append(Figure("That p95 over the one alone", _p95(seconds) / _p95(quiet), "×", at_most=2))

    await measure("a locked row", neighbour.lock_a_row)
    await measure(f"{sizes.approvals:,} calls that need approval", neighbour.ask_for_approvals)
    await measure(f"{_SEARCHES} searches of {sizes.store_items:,} items", neighbour.search)
    crasher = await neighbour.crash_until_found()
    await measure("a run that kills its process", partial(neighbour.keep_crashing, crasher))
    # Last, since the neighbour has no thread left afterwards.
    await measure(f"{sizes.hung_nodes:,} hung sync nodes", neighbour.hang_and_cancel)
    return figures


async def _latencies_during(runstead: Runstead, misbehave: Callable[[], Awaitable[None]]) -> list[float]:
    """Runs are created on a fixed schedule and timed from when they were due, so a stall loses no samples."""
    await runstead.run(runstead.tickets(_RUNS_PER_SECOND))  # warms the worker up
    due_at: dict[int, float] = {}
    creations = []
    misbehaving, began = asyncio.ensure_future(misbehave()), time.time()
    while not misbehaving.done():
        [ticket] = runstead.tickets(1)
        due_at[ticket] = began + len(due_at) / _RUNS_PER_SECOND
        await asyncio.sleep(due_at[ticket] - time.time())
        creations.append(asyncio.create_task(runstead.create(ticket, agent="threaded")))
    await asyncio.gather(misbehaving, *creations)

    tickets = list(due_at)
    await runstead.wait(tickets)
    await runstead.check(tickets)
    rows = await runstead.database.fetch(_FINISHED_AT, ORG, [runstead.run_ids[ticket] for ticket in tickets])
    finished_at = {row[0]: row[1] for row in rows}
    return [finished_at[runstead.run_ids[ticket]] - due_at[ticket] for ticket in tickets]


def _p95(seconds: list[float]) -> float:
    return statistics.quantiles(seconds, n=20, method="inclusive")[-1]


class _Neighbour:
    """Each way of misbehaving lasts for `neighbour_seconds` at least, and checks that it really happened."""

    def __init__(self, runstead: Runstead, sizes: Sizes) -> None:
        self._runstead = runstead
        self._database = runstead.database
        self._sizes = sizes

    async def fill_store(self) -> None:
        await self._database.execute(_FILL_STORE, _NEIGHBOUR, self._sizes.store_items)
        await self._database.execute("VACUUM ANALYZE run_api.store_items")
        await self._database.execute("CHECKPOINT")

    async def lock_a_row(self) -> None:
        [ticket] = self._runstead.tickets(1)
        await self._runstead.create(ticket, agent="paced", org=_NEIGHBOUR, lookups=5)
        run_id = self._runstead.run_ids[ticket]
        await self._status_after(run_id, "queued")
        async with self._database.transaction():
            status = await self._read(f"{_STATUS} FOR UPDATE", run_id)
            require(status == "running", f"the run to be locked is {status}")
            await asyncio.sleep(self._sizes.neighbour_seconds)
        await self._cancel(run_id)

    async def ask_for_approvals(self) -> None:
        for _ in self._rounds():
            status = await self._status_after(await self._start("payroll", self._sizes.approvals), "queued", "running")
            require(status == "waiting_for_user", f"the run that needs approvals is {status}")

    async def search(self) -> None:
        for _ in self._rounds():
            run_ids = await fan_out(self._start, ["searching"] * _SEARCHES)
            statuses = [await self._status_after(run_id, "queued", "running") for run_id in run_ids]
            require("succeeded" in statuses, "no search succeeded")

    async def hang_and_cancel(self) -> None:
        worker = psutil.Process(self._runstead.processes["worker"][0])
        threads = [worker.num_threads()]

        async def have_hung() -> bool:
            """An org may get fewer threads than it has nodes, so this waits until their number stops growing."""
            threads.append(worker.num_threads())
            return threads[-1] == threads[-2] > threads[0] + self._sizes.hung_nodes // 10

        run_id = await self._start("hanging", self._sizes.hung_nodes)
        await until("the nodes to hang", have_hung, every=1)
        await self._cancel(run_id)
        await asyncio.sleep(self._sizes.neighbour_seconds)

    async def crash_until_found(self) -> str:
        run_id = await self._start("crashing")
        for _ in range(_CRASHES_UNTIL_FOUND):
            await self._next_crash(run_id)
        self._runstead.accept_restarts()
        return run_id

    async def keep_crashing(self, run_id: str) -> None:
        for _ in self._rounds():
            await self._next_crash(run_id)
        await self._cancel(run_id)

    def _rounds(self) -> Iterator[None]:
        """What is over quickly is done again, so that quiet time does not dilute the samples."""
        ends = time.monotonic() + self._sizes.neighbour_seconds
        while time.monotonic() < ends:
            yield

    async def _start(self, agent: str, width: int = 1) -> str:
        headers = {**self._runstead.bearer(org=_NEIGHBOUR), "Idempotency-Key": str(uuid.uuid4())}
        reply = await self._runstead.http.request("POST", "/runs", headers, {"agent": agent, "input": {"width": width}})
        return str(reply.json()["run_id"])

    async def _cancel(self, run_id: str) -> None:
        reply = await self._runstead.http.request(
            "POST", f"/runs/{run_id}/cancel", self._runstead.bearer(org=_NEIGHBOUR)
        )
        require(reply.status < 300, f"cancelling got HTTP {reply.status}")
        await self._status_after(run_id, "queued", "running")

    async def _next_crash(self, run_id: str) -> None:
        so_far = await self._read(_CRASHES, run_id)

        async def has_crashed() -> bool:
            return bool(await self._read(_CRASHES, run_id) > so_far)

        await until("the neighbour's run to crash", has_crashed)

    async def _status_after(self, run_id: str, *passing: str) -> str:
        async def has_moved_on() -> bool:
            return await self._read(_STATUS, run_id) not in passing

        await until(f"the neighbour's run to be no longer {' or '.join(passing)}", has_moved_on)
        return str(await self._read(_STATUS, run_id))

    async def _read(self, query: str, run_id: str) -> Any:
        return await self._database.fetchval(query, _NEIGHBOUR, run_id)

"""Asks the project's code a question that belongs to no run. Workers have no port, so it goes over NATS."""

import asyncio
from collections.abc import Mapping

from runstead.internal.bus import Bus, query_subject
from runstead.internal.limits import MAX_QUERY_SECONDS
from runstead.internal.refusals import Code, Refusal
from runstead.internal.shares import Shares
from runstead.internal.v1.query_pb2 import ProjectAnswer, ProjectQuery

_AT_ONCE = 512
# The worker that got a question may have died or be blocked. So it is sent again, perhaps to another.
_SENT_AFTER_SECONDS = (0, 3, 6, 10, 15)


class ProjectQueries:
    def __init__(self, bus: Bus, org_pools: Mapping[str, str]) -> None:
        self._bus = bus
        self._org_pools = org_pools
        self._shares = Shares("questions for workers", _AT_ONCE, wait_seconds=5)

    async def ask(self, query: ProjectQuery, purpose: str) -> ProjectAnswer:
        """`purpose` names what needs the worker, in a refusal: "drawing a graph"."""
        try:
            async with self._shares.take(query.org_id), asyncio.timeout(MAX_QUERY_SECONDS):
                answer = await self._first_answer(query)
        except TimeoutError:
            detail = f"{purpose} needs a worker, and none answered within {MAX_QUERY_SECONDS} s"
            raise Refusal(Code.UNAVAILABLE, detail, retry_after_seconds=1) from None
        if answer is None:
            raise Refusal(Code.UNAVAILABLE, f"{purpose} needs a worker, and none is running", retry_after_seconds=1)
        if answer.HasField("refusal"):
            code = Code.__members__.get(answer.refusal.code, Code.INTERNAL)
            raise Refusal(code, f"{purpose} failed: {answer.refusal.detail}")
        return answer

    async def _first_answer(self, query: ProjectQuery) -> ProjectAnswer | None:
        subject = query_subject(self._org_pools.get(query.org_id))

        async def send(after_seconds: float) -> ProjectAnswer | None:
            await asyncio.sleep(after_seconds)
            return await self._bus.request(subject, query, ProjectAnswer, MAX_QUERY_SECONDS)

        tries = [asyncio.create_task(send(delay)) for delay in _SENT_AFTER_SECONDS]
        try:
            answered, _ = await asyncio.wait(tries, return_when=asyncio.FIRST_COMPLETED)
            return answered.pop().result()
        finally:
            for one in tries:
                one.cancel()

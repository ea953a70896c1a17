"""LangGraph with its stock PostgreSQL saver, storing each step before the next."""

import os
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import uvloop
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver  # type: ignore[import-not-found]

from bench.agents.pipe import LANES, serve
from bench.agents.workload import Agent, refund_agent


def thread(ticket: int) -> RunnableConfig:
    return {"configurable": {"thread_id": str(ticket)}}


async def submit(agent: Agent, ticket: int, request: dict[str, Any]) -> None:
    await agent.ainvoke(request, thread(ticket), durability="sync")


async def main() -> None:
    async with AsyncExitStack() as stack:
        # A saver makes its callers take turns, so each lane gets its own, with its own connection.
        url = os.environ["DATABASE_URL"]
        savers = [await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(url)) for _ in range(LANES)]
        await savers[0].setup()
        agents = [refund_agent().copy({"checkpointer": saver}) for saver in savers]

        async def reply_to(ticket: int) -> str:
            return str((await agents[0].aget_state(thread(ticket))).values["messages"][-1].text)

        await serve([partial(submit, agent) for agent in agents], reply_to)


if __name__ == "__main__":
    uvloop.run(main())

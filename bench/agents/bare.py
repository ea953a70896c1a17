"""LangGraph with nothing stored: the ceiling."""

from typing import Any

import uvloop

from bench.agents.pipe import LANES, serve
from bench.agents.workload import refund_agent

agent = refund_agent()
replies: dict[int, str] = {}


async def submit(ticket: int, request: dict[str, Any]) -> None:
    replies[ticket] = (await agent.ainvoke(request))["messages"][-1].text


async def reply_to(ticket: int) -> str:
    return replies.pop(ticket)


if __name__ == "__main__":
    uvloop.run(serve([submit] * LANES, reply_to))

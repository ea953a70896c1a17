"""The graph as a queued DBOS workflow, whose steps are the model calls and the tools."""

import os
from typing import Any

import uvloop
from dbos import DBOS, SetWorkflowID  # type: ignore[import-not-found]

from bench.agents.pipe import LANES, serve
from bench.agents.workload import refund_agent

agent = refund_agent(as_step=DBOS.step())


async def refund(request: dict[str, Any]) -> str:
    return str((await agent.ainvoke(request))["messages"][-1].text)


workflow = DBOS.workflow()(refund)


async def submit(ticket: int, request: dict[str, Any]) -> None:
    with SetWorkflowID(str(ticket)):
        await DBOS.enqueue_workflow_async("refunds", workflow, request)


async def reply_to(ticket: int) -> str:
    return str(await DBOS.get_result_async(str(ticket)))


async def main() -> None:
    DBOS(
        config={
            "name": "bench",
            "system_database_url": os.environ["DATABASE_URL"],
            "executor_id": str(os.getpid()),
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    await DBOS.register_queue_async("refunds", worker_concurrency=32, polling_interval_sec=0.01)
    await serve([submit] * LANES, reply_to)


if __name__ == "__main__":
    uvloop.run(main())

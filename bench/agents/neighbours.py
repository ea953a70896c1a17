"""The graphs of a badly behaved org."""

import operator
import os
import signal
import time
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from bench.agents.workload import Agent
from runstead.sdk import effect


class State(TypedDict, total=False):
    width: int
    branch: int
    results: Annotated[list[int], operator.add]


def _fanned_out(node: Callable[..., Any]) -> Agent:
    """Runs `width` copies of the node in one step."""

    def fan_out(state: State) -> list[Send]:
        return [Send("node", {"branch": branch}) for branch in range(state["width"])]

    return StateGraph(State).add_node("node", node).add_conditional_edges(START, fan_out).compile()


@effect(approval=True)
async def pay_wage(employee: int) -> int:
    """Pay one employee."""
    return employee


async def _pay(state: State) -> State:
    return {"results": [await pay_wage.ainvoke({"employee": state["branch"]})]}


async def _search(state: State) -> State:
    """Nothing matches, so every item is read."""
    return {"results": [len(await get_store().asearch(("customers",), filter={"cents": {"$lt": 0}}))]}


def _hang(state: State) -> None:
    time.sleep(3600)


async def _kill_own_process(state: State) -> None:
    os.kill(os.getpid(), signal.SIGKILL)


payroll = _fanned_out(_pay)
searching = _fanned_out(_search)
hanging = _fanned_out(_hang)
crashing = _fanned_out(_kill_own_process)

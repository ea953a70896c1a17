"""The graphs of the org that behaves badly. Each is bounded by the `size` and `seconds` in its input."""

import asyncio
import os
import signal
import time
from collections.abc import Callable
from typing import Any, TypedDict

from langgraph.config import get_store
from langgraph.graph import END, START, StateGraph
from langgraph.store.base import PutOp
from langgraph.types import Send

from runstead.sdk import effect

_SEARCHERS = 30
_SEARCHES_EACH = 5
_BATCHES_OF_ITEMS = 20


class State(TypedDict, total=False):
    size: int
    seconds: float
    number: int


@effect(approval=True)
async def pay_wage(number: int) -> None:
    """Nobody ever approves this."""


async def _ask_to_pay(state: State) -> None:
    await pay_wage.ainvoke({"number": state["number"]})


def _hang(state: State) -> None:
    time.sleep(state["seconds"])


async def _fill_and_search(state: State) -> None:
    store = get_store()
    for batch in range(_BATCHES_OF_ITEMS):
        keys = map(str, range(state["size"]))
        await store.abatch([PutOp(("items", str(batch)), key, {"cents": 1, "note": "x" * 200}) for key in keys])

    async def search() -> None:
        for _ in range(_SEARCHES_EACH):
            await store.asearch(("items",), filter={"cents": {"$gt": 1}})  # nothing matches, so all is read

    await asyncio.gather(*(search() for _ in range(_SEARCHERS)))


async def _take_a_step(state: State) -> State:
    await asyncio.sleep(0.25)
    return {"number": state.get("number", 0) + 1}


def _kill_worker(state: State) -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def _graph(node: Callable[..., Any], route: Callable[[State], Any] = lambda _: "node") -> Any:
    return StateGraph(State).add_node("node", node).add_conditional_edges(START, route)


def _fan_out(state: State) -> list[Send]:
    return [Send("node", {**state, "number": number}) for number in range(state["size"])]


fan_out = _graph(_ask_to_pay, _fan_out).compile()
hang = _graph(_hang, _fan_out).compile()
search = _graph(_fill_and_search).compile()
# The trial locks this run's row while it is taking its steps.
lock = _graph(_take_a_step).add_conditional_edges("node", lambda s: "node" if s["number"] < 12 else END).compile()
crash = _graph(_kill_worker).compile()

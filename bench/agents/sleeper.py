"""A graph that waits for a time or for a signal, and notes when its code went on."""

import time
from datetime import UTC, datetime
from typing import TypedDict

from langgraph.graph import START, StateGraph

from runstead.sdk import sleep, wait_for_signal


class State(TypedDict, total=False):
    until: float
    signal: str
    woke_at: float


async def _wait(state: State) -> State:
    if "signal" in state:
        wait_for_signal(state["signal"])
    else:
        sleep(datetime.fromtimestamp(state["until"], UTC))
    return {"woke_at": time.time()}


sleeper = StateGraph(State).add_node("wait", _wait).add_edge(START, "wait").compile()

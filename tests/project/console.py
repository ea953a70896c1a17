"""An effect and a graph that hand back whatever they are given, for the console to show."""

from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from runstead.sdk import effect


@effect(approval=True)
def wire_money(account: str, amount_cents: int, notes: dict | None = None) -> str:
    """Send money to an account."""
    return f"sent {amount_cents} to {account}"


class State(TypedDict, total=False):
    question: Any
    answer: Any
    error: str


def ask(state):
    if "error" in state:
        raise ValueError(state["error"])
    return {"answer": interrupt(state["question"])}


asks = StateGraph(State).add_node(ask).add_edge(START, "ask")

from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt


class State(TypedDict, total=False):
    value: Any
    rounds: int
    repeat: int


def ask(state):
    return {"value": interrupt("Which? " * state.get("repeat", 1)), "rounds": state.get("rounds", 1) - 1}


def fail(_state):
    raise ValueError("the graph is broken")


echo = StateGraph(State).add_node("echo", lambda state: state).add_edge(START, "echo")
broken = StateGraph(State).add_node(fail).add_edge(START, "fail")
asks = StateGraph(State).add_node(ask).add_edge(START, "ask")
asks.add_conditional_edges("ask", lambda state: "ask" if state["rounds"] else END)

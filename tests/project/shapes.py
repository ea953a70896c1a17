"""Graphs of less usual shapes."""

import operator
from typing import Annotated, TypedDict

from base import refund_order
from effects import Order, graph_of, think
from langchain_core.messages import AIMessage
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Send


class Ticket(TypedDict):
    text: str


class Items(TypedDict):
    done: Annotated[list, operator.add]


@entrypoint()
def chat(state):
    return {"messages": [AIMessage("Hello.")]}


stopping_after = graph_of(("check", lambda _: {}), ("act", lambda _: {"result": 1}), interrupt_after=["check"])
wide = (
    StateGraph(Items)
    .add_node("one", lambda number: {"done": [number]})
    .add_conditional_edges(START, lambda _: [Send("one", number) for number in range(150)])
    .compile()
)
endless = (
    StateGraph(Order)
    .add_node("again", lambda _: {})
    .add_edge(START, "again")
    .add_edge("again", "again")
    .compile()
    .with_config(recursion_limit=5)
)
private_messages = (
    StateGraph(MessagesState, input_schema=Ticket)
    .add_node("read", lambda ticket: {"messages": [("user", ticket["text"])]}, input_schema=Ticket)
    .add_node(think)
    .add_node("tools", ToolNode([refund_order]))
    .add_edge(START, "read")
    .add_edge("read", "think")
    .add_conditional_edges("think", tools_condition)
    .add_edge("tools", "think")
    .compile()
)

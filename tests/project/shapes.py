"""Graphs of less usual shapes."""

import asyncio
import operator
import weakref
from typing import Annotated, TypedDict

from base import refund_order
from effects import Order, graph_of, think
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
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


class Listener(AsyncCallbackHandler):
    def __init__(self):
        self.heard = []

    async def on_chat_model_start(self, *_, metadata, **__):
        self.heard.append(f"model started with {metadata['team']}")

    async def on_llm_end(self, *_, **__):
        self.heard.append("model ended")

    async def on_chain_end(self, *_, **__):
        self.heard.append("chain ended")


@entrypoint()
async def own_handler(_):
    listener, model = Listener(), GenericFakeChatModel(messages=iter(["Hello."]))
    chain = model.with_config(callbacks=[listener]) | StrOutputParser().with_config(callbacks=[listener])
    await chain.ainvoke("Hi.", {"metadata": {"team": "billing"}})
    return {"heard": listener.heard}


class Bulk:
    pass


@entrypoint()
async def finishing_a_graph(_):
    context, inner = {"bulk": Bulk()}, graph_of(("act", lambda _: {}))
    alive = weakref.ref(context["bulk"])
    await inner.ainvoke({}, context=context)
    del context
    await asyncio.sleep(0)
    return {"freed": alive() is None}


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

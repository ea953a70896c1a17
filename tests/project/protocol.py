"""Small graphs for clients of LangGraph's protocol."""

import asyncio
import operator
import os
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

from base import refund_blind, refund_order
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt


class Notes(TypedDict, total=False):
    notes: Annotated[list, operator.add]
    order: str
    cents: int
    stalls: bool
    mended: bool
    anything: Any


class Deltas(TypedDict, total=False):
    notes: Annotated[list, DeltaChannel(lambda notes, writes: [*notes, *(one for write in writes for one in write)])]


@dataclass
class Tone:
    tone: str = "plain"


def line(*nodes, state=Notes, context=None):
    return StateGraph(state, context).add_sequence(nodes).add_edge(START, nodes[0][0]).compile()


def note(name):
    async def node(_):
        get_stream_writer()({"at": name})
        return {"notes": [name]}

    return name, node


def ask(name):
    async def node(_):
        return {"notes": [f"{name}: {interrupt(name)}"]}

    return name, node


async def stall(state):
    get_stream_writer()("stalling")
    await asyncio.sleep(3600 if state.get("stalls") else 0)
    return {"notes": ["awake"]}


async def fail(state):
    if not state.get("mended"):
        raise ValueError("it is broken")
    return {"notes": ["mended"]}


async def pay(state):
    return {"notes": [await refund_blind.ainvoke({"order_id": state["order"], "amount_cents": state["cents"]})]}


async def pay_and_ask(state):
    await pay(state)
    return {"notes": [interrupt("paid")]}


async def ask_and_pay(state):
    return await pay(state | {"cents": interrupt("how much?")})


async def show_settings(_, config: RunnableConfig, runtime: Runtime[Tone]):
    return {"notes": [runtime.context.tone, config["configurable"].get("tone"), config["metadata"].get("ticket")]}


@entrypoint()
async def doubling(number: int):
    return 2 * number


three = line(note("a"), note("b"), note("c"))
deltas = line(note("a"), note("b"), state=Deltas)
asking = line(note("a"), ask("first"), ask("second"))
nesting = line(note("a"), ("inner", line(note("b"), ask("deep"))))
stalling = line(note("a"), ("stall", stall))
failing = line(note("a"), ("fail", fail))
settings = line(("show", show_settings), context=Tone)
paying = line(("pay", pay), ("stall", stall))
paying_and_asking = line(("pay", pay_and_ask), note("z"))
asking_and_paying = line(("pay", ask_and_pay))
forked = (
    StateGraph(Notes).add_node(*ask("left")).add_node(*ask("right")).add_edge(START, "left").add_edge(START, "right")
).compile()
chat = create_agent(ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"]), [refund_blind, refund_order])

"""Ordinary tools whose every call shows in the payment provider's books, and graphs that call them in several ways."""

import asyncio
import contextlib
import os
from typing import TypedDict

from base import pay, refund_blind
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


@tool
def ring_bell(order_id: str) -> dict:
    """An ordinary tool that leaves a mark."""
    return {"rang": pay(order_id, 1)}


model = ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"])
react = create_agent(model, [ring_bell, refund_blind])


@contextlib.asynccontextmanager
async def with_own_mcp_server():
    from langchain_mcp_adapters.tools import load_mcp_tools
    from mcp.server.fastmcp import FastMCP
    from mcp.shared.memory import create_connected_server_and_client_session

    server = FastMCP("bells", log_level="ERROR")
    server.add_tool(ring_bell.func, name="ring")
    async with create_connected_server_and_client_session(server) as session:
        yield create_agent(model, await load_mcp_tools(session))


class Order(TypedDict, total=False):
    order_id: str
    colour: str
    bell: dict
    refund: str


def ask(state: Order):
    return {"colour": interrupt("Which colour?")}


def call_both(state: Order):
    order = {"order_id": state["order_id"]}
    return {"bell": ring_bell.invoke(order), "refund": refund_blind.invoke({**order, "amount_cents": 500})}


async def call_from_bare_thread(state: Order, config: RunnableConfig):
    call = asyncio.get_running_loop().run_in_executor(None, ring_bell.invoke, {"order_id": state["order_id"]}, config)
    return {"bell": await call}


direct = StateGraph(Order).add_sequence([ask, call_both]).add_edge(START, "ask").compile()
detached = StateGraph(Order).add_node("ring", call_from_bare_thread).add_edge(START, "ring").compile()

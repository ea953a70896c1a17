"""A graph in each form that a project may name."""

import contextlib
import operator
import os
from dataclasses import dataclass
from typing import Annotated, TypedDict

from base import lookup_order, refund_order
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_openai import ChatOpenAI
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from langgraph_sdk.runtime import ServerRuntime

compiled = create_agent(ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"]), [refund_order, lookup_order])


class Note(TypedDict, total=False):
    name: str
    text: str


def saying(word):
    def say(state: Note):
        return {"text": f"{word} {state['name']}"}

    return StateGraph(Note).add_node(say).add_edge(START, "say")


builder = saying("builder")


@task
def greet(name):
    return f"entrypoint {name}"


@entrypoint()
def workflow(note: dict):
    return {**note, "text": greet(note["name"]).result()}


def factory():
    return saying("factory").compile()


async def async_factory(config: RunnableConfig):
    return saying(config["configurable"]["word"])


@contextlib.contextmanager
def managed(config):
    yield saying(config["configurable"]["word"]).compile()


@dataclass
class Words:
    word: str


@contextlib.asynccontextmanager
async def async_managed(runtime: ServerRuntime[Words]):
    yield saying(runtime.execution_runtime.context.word).compile()


def read_config(state: Note, config: RunnableConfig):
    return {"text": " ".join(config["configurable"].get(key, "unset") for key in ("word", "fixed", "langgraph_user"))}


configured = StateGraph(Note).add_node(read_config).add_edge(START, "read_config").compile().with_config(fixed="ours")


class Orders(TypedDict):
    orders: list[str]
    findings: Annotated[list[str], operator.add]


def look(state: Orders):
    return {"findings": [lookup_order.invoke({"order_id": order}) for order in state["orders"]]}


class Findings(TypedDict):
    findings: Annotated[list[str], operator.add]


one_order = StateGraph(Orders, output_schema=Findings).add_node(look).add_edge(START, "look").compile()
fan_out = (
    StateGraph(Orders)
    .add_node("each", one_order)
    .add_conditional_edges(START, lambda state: [Send("each", {"orders": [order]}) for order in state["orders"]])
)


def divide(state: Note):
    return {"text": str(1 / 0)}


raising = StateGraph(Note).add_node(divide).add_edge(START, "divide")


def raising_factory():
    raise LookupError("no graph today")

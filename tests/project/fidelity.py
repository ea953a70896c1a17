"""Graphs that lean on what LangGraph and its server do: outputs, configs, streams, and failures on a thread."""

import asyncio
import operator
import os
import signal
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel

chat = ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"])


def line(state, *nodes, checkpointer=None, **schemas):
    """A graph that runs its nodes one after another."""
    named = [(getattr(node, "__name__", "part"), node) for node in nodes]
    return StateGraph(state, **schemas).add_sequence(named).add_edge(START, named[0][0]).compile(checkpointer)


# What a run returns


class Answer(MessagesState):
    sources: list[str]


class Desk(Answer):
    say: list
    scratch: str


def speak(state: Desk):
    kinds = {"ai": AIMessage, "human": HumanMessage, "tool": lambda text: ToolMessage(text, tool_call_id="c")}
    said = [kinds[kind](text) for kind, text in state.get("say", ())]
    return {"messages": said, "say": [], "sources": ["policy"], "scratch": "internal"}


def maybe_ask(state: Desk):
    if state.get("scratch") == "ask":
        interrupt("Go on?")


desk = line(Desk, maybe_ask, speak, output_schema=Answer)


# What a node is given


class Seen(TypedDict, total=False):
    seen: Any


@dataclass
class Settings:
    greeting: str = "hello"


def look(state, config, runtime):
    named = {key: config["configurable"][key] for key in ("graph_id", "assistant_id", "run_id", "thread_id")}
    runs = [config["metadata"]["run_id"], runtime.execution_info.run_id]
    return {"seen": {**named, "runs": runs, "graph": runtime.server_info.graph_id, "context": runtime.context}}


looking = line(Seen, look, context_schema=Settings)
counter = line(Seen, lambda state: {"seen": state.get("seen", 0) + 1}, checkpointer=InMemorySaver())


async def count_thrice(state, config):
    own = {"configurable": {"thread_id": "of " + config["configurable"]["thread_id"]}}
    await counter.ainvoke({"other": 1}, own)
    await counter.ainvoke({"other": 1}, own)
    return counter.invoke({"other": 1}, own)


own_saver = line(Seen, count_thrice)


# What a module may do when it is imported, as in a script. Only a worker imports this file.

signal.signal(signal.SIGUSR2, signal.SIG_IGN)
AT_IMPORT = [
    asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, "loop")),
    asyncio.run(asyncio.sleep(0, "run")),
]
imported = line(Seen, lambda state: {"seen": AT_IMPORT})


# What a node leaves running

BACKGROUND = set()


async def reflect_later(state, runtime):
    async def reflect():
        await chat.ainvoke(state["seen"][0])
        reply = await chat.ainvoke(state["seen"][1])
        await runtime.store.aput(("notes",), "liked", {"text": reply.text})

    if state["seen"]:
        BACKGROUND.add(asyncio.create_task(reflect()))
    note = await runtime.store.aget(("notes",), "liked")
    return {"note": note and note.value}


class Noted(Seen):
    note: Any


reflecting = line(Noted, reflect_later)


# What a run streams


def report(state: MessagesState):
    get_stream_writer()({"done": 0.5, "raw": b"\xff"})
    dispatch_custom_event("found", ["a"])
    return {"messages": [chat.invoke(state["messages"])]}


def write_own(state):
    get_stream_writer()("for the caller alone")


async def listen(state: MessagesState):
    heard = [part async for part in line(Seen, write_own).astream({"seen": 1}, stream_mode="custom")]
    get_stream_writer()({"heard": heard})


reporting = line(MessagesState, line(MessagesState, report), listen)


def shout(state):
    for _ in range(state["seen"]):
        get_stream_writer()("x" * 200_000)
    get_stream_writer()("y" * 300_000)
    raise ValueError("hoarse")


shouting = line(Seen, shout)


# What a failed or cancelled run leaves


@tool
def send_mail() -> str:
    """Send a mail."""
    return "the mail was sent"


@tool
def ask_customer() -> str:
    """Ask the customer."""
    return interrupt("Are you sure?")


@tool
def choose(item: str, runtime: ToolRuntime) -> Command:
    """Note a choice."""
    return Command(update={"choice": item, "history": [ToolMessage("noted", tool_call_id=runtime.tool_call_id)]})


TOOLS = [send_mail, ask_customer, choose]


def fold(history, writes):
    for write in writes:
        history = add_messages(history, write)
    return history


def tool_loop(channel):
    state = TypedDict("History", {"history": Annotated[list, channel], "choice": str})  # noqa: UP013

    async def think(state):
        if "forget" in str(state["history"][-1]) and not isinstance(state["history"][-1], ToolMessage):
            return {"history": [RemoveMessage(id="long-gone")]}
        return {"history": [await chat.ainvoke(state["history"])]}

    builder = StateGraph(state).add_node(think).add_node("tools", ToolNode(TOOLS, messages_key="history"))
    builder.add_conditional_edges("think", lambda state: tools_condition(state, "history"))
    return builder.add_edge(START, "think").add_edge("tools", "think").compile()


merged, appended, delta = map(tool_loop, (add_messages, operator.add, DeltaChannel(fold)))
nested = line(MessagesState, line(MessagesState, create_agent(chat, TOOLS)))
remembering = line(MessagesState, create_agent(chat, TOOLS, checkpointer=True))
aside = create_agent(chat, TOOLS, checkpointer=True)


async def consult(state):
    """The subagent's conversation is its own."""
    return {"seen": (await aside.ainvoke({"messages": state["seen"]}))["messages"][-1].text}


consulting = line(Seen, consult)


class Order(BaseModel):
    quantity: int = 1
    write: Any = None
    log: Annotated[list, operator.add] = []


class Unchecked(TypedDict):
    write: Any


def note(state: Order):
    return {"log": [state.quantity]}


def overwrite(state: Order):
    return {"quantity": state.write, "write": None} if state.write else {}


def pass_by(state: Unchecked):
    return {"log": ["passed"]}


def check(state: Order):
    return {}


ordering = line(Order, note, overwrite, pass_by, check)

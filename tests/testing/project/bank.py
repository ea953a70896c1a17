"""Effects of each kind, and graphs that make their own models."""

import os
from pathlib import Path

from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from runstead.sdk import NOT_HAPPENED, EffectRejected, effect, sleep, wait_for_signal

NOWHERE = "http://127.0.0.1:9"


@effect
async def pay(cents: int) -> str:
    """Pay, with no way to check."""
    if cents < 0:
        raise EffectRejected("That is no amount.")
    return f"paid {cents}"


@effect(reconcile=lambda cents: "found" if Path(os.environ["BOOKS"]).exists() else NOT_HAPPENED)
def pay_checked(cents: int) -> str:
    """Pay, and keep books."""
    Path(os.environ["BOOKS"]).touch()
    return f"paid {cents}"


@effect(approval=True)
def pay_approved(cents: int) -> str:
    """Pay, if a person agrees."""
    return f"paid {cents}"


@tool
def branch() -> str:
    """Name the branch."""
    return os.environ["BRANCH"]


class Verdict(BaseModel):
    stars: int


openai, anthropic = ChatOpenAI(base_url=NOWHERE, cache=False), ChatAnthropic(model="claude", base_url=NOWHERE)


async def review(_):
    return {
        "streamed": "".join([chunk.text async for chunk in openai.astream("Go on.")]),
        "stars": [(await one.with_structured_output(Verdict).ainvoke("Rate it.")).stars for one in (openai, anthropic)],
        "answer": interrupt("Publish?"),
    }


def rest(_):
    sleep(3600)
    return {"heard": wait_for_signal("bell")}


reviewer = StateGraph(dict).add_node(review).add_edge(START, "review").compile()
sleeper = StateGraph(dict).add_node(rest).add_edge(START, "rest").compile()

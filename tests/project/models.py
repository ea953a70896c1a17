"""Tools with awkward results, and graphs that make their own models, in each way that users call one."""

import operator
import os
from functools import cache, reduce
from typing import Annotated, TypedDict

import base
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

KEY_IN_CODE = "a-key-that-no-variable-holds"


@tool
def echo_number(number: int) -> dict:
    """Give a number back."""
    return {"number": number, "ratio": 0.1}


@tool
def dump_text(code_point: int, times: int) -> str:
    """Repeat a character."""
    return f"<{chr(code_point) * times}>"


@tool
def break_down() -> str:
    """Fail with a message that cannot be stored as it is."""
    raise RuntimeError(f"bad \x00 and \ud800 with {os.environ['OPENAI_API_KEY']}")


_TOOLS = [base.lookup_order, base.refund_order, echo_number, dump_text, break_down]
_openai = ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"], api_key=KEY_IN_CODE, max_retries=0)
_model = _openai.bind_tools(_TOOLS)


@cache
def _claude():
    from langchain_anthropic import ChatAnthropic

    model = ChatAnthropic(model="scripted", base_url=os.environ["MODEL_URL"], api_key=KEY_IN_CODE, max_tokens=1024)
    return model.bind_tools(_TOOLS)


def _loop(think):
    return (
        StateGraph(MessagesState)
        .add_node("think", think)
        .add_node("tools", ToolNode(_TOOLS))
        .add_edge(START, "think")
        .add_conditional_edges("think", tools_condition)
        .add_edge("tools", "think")
        .compile()
    )


async def _invoke(state):
    return {"messages": [await _model.ainvoke(state["messages"])]}


def _invoke_sync(state):
    return {"messages": [_model.invoke(state["messages"])]}


async def _stream(state):
    return {"messages": [reduce(operator.add, [chunk async for chunk in _model.astream(state["messages"])])]}


async def _invoke_claude(state):
    return {"messages": [await _claude().ainvoke(state["messages"])]}


async def _invoke_fake(state):
    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    fake = GenericFakeChatModel(messages=iter([AIMessage("Made in this process.", usage_metadata=usage)]))
    return {"messages": [await fake.ainvoke(state["messages"])]}


async def _invoke_twice_with_cache(state):
    cached = _openai.model_copy(update={"cache": InMemoryCache()})
    return {"messages": [await cached.ainvoke(state["messages"]) for _ in range(2)]}


own_cached = _loop(_invoke_twice_with_cache)
own, own_sync, own_streaming = _loop(_invoke), _loop(_invoke_sync), _loop(_stream)
own_claude, own_fake = _loop(_invoke_claude), _loop(_invoke_fake)


class Tickets(TypedDict):
    left: str
    right: str
    replies: Annotated[list, operator.add]


def _ask(side):
    async def ask(state):
        return {"replies": [(await _openai.ainvoke(state[side])).text]}

    return ask


_both = StateGraph(Tickets).add_node("left", _ask("left")).add_node("right", _ask("right"))
_both.add_edge(START, "left").add_edge(START, "right")
nested = StateGraph(Tickets).add_node("both", _both.compile()).add_edge(START, "both").compile()

"""An agent like LangGraph's ReAct template: dataclasses for state and context, and a `ToolNode` in a loop."""

import os
from dataclasses import dataclass, field
from typing import Annotated

from base import lookup_order, refund_order
from langchain.chat_models import init_chat_model
from langgraph.graph import START, StateGraph, add_messages
from langgraph.managed import IsLastStep
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import Runtime

TOOLS = [lookup_order, refund_order]


@dataclass(kw_only=True)
class Settings:
    model: str = "openai:scripted"
    instructions: str = "Help with refunds."


@dataclass
class Conversation:
    messages: Annotated[list, add_messages] = field(default_factory=list)


@dataclass
class State(Conversation):
    is_last_step: IsLastStep = False


async def think(state: State, runtime: Runtime[Settings]):
    model = init_chat_model(runtime.context.model, base_url=os.environ["MODEL_URL"]).bind_tools(TOOLS)
    return {"messages": [await model.ainvoke([("system", runtime.context.instructions), *state.messages])]}


graph = (
    StateGraph(State, input_schema=Conversation, context_schema=Settings)
    .add_node(think)
    .add_node("tools", ToolNode(TOOLS))
    .add_edge(START, "think")
    .add_conditional_edges("think", tools_condition)
    .add_edge("tools", "think")
    .compile()
)

"""The refund agent that every contender runs: three model calls and two tool calls, the second an effect."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, tool
from langgraph.graph.state import CompiledStateGraph

from bench.agents.tickets import PROMPT

Agent = CompiledStateGraph[Any, Any, Any, Any]
Function = Callable[..., Awaitable[Any]]


async def lookup_order(order_id: str) -> str:
    """Say what state an order is in."""
    return json.dumps({"order_id": order_id, "status": "delivered", "amount_cents": 1250})


async def refund_order(order_id: str, amount_cents: int) -> str:
    """Pay money back to the customer."""
    return f"refunded {amount_cents} cents for {order_id}"


async def next_reply(messages: list[BaseMessage]) -> AIMessage:
    """Each reply is made from the result before it, so a lost or mixed-up message shows in the last one."""
    asked = dict(re.findall(r"(\w+)=(\w+)", messages[1].text))
    last, turn = messages[-1], len(messages) // 2
    usage = {"input_tokens": 40 * turn, "output_tokens": 20, "total_tokens": 40 * turn + 20}
    if isinstance(last, ToolMessage) and last.name == "refund_order":
        return AIMessage(f"Your money is on its way: {last.text}.", usage_metadata=usage)
    name, args = "lookup_order", {"order_id": asked["order"]}
    if turn > int(asked["lookups"]):
        order = json.loads(last.text)
        name, args = "refund_order", {"order_id": order["order_id"], "amount_cents": order["amount_cents"]}
    return AIMessage("", tool_calls=[{"id": f"call_{turn}", "name": name, "args": args}], usage_metadata=usage)


class ScriptedModel(BaseChatModel):
    reply: Function
    delay_seconds: float

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *args: Any, **options: Any) -> Self:
        return self

    def _generate(self, *args: Any, **options: Any) -> ChatResult:
        raise NotImplementedError("every contender runs the graph asynchronously")

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        if self.delay_seconds:
            await asyncio.sleep(self.delay_seconds)
        return ChatResult(generations=[ChatGeneration(message=await self.reply(messages))])


def refund_agent(
    *,
    as_step: Callable[[Function], Function] = lambda function: function,
    as_effect: Callable[[Function], BaseTool] = tool,
    model_seconds: float = 0,
) -> Agent:
    """`as_step` wraps the model and both tools, and `as_effect` makes the refund a tool, each in a contender's way."""
    return create_agent(
        ScriptedModel(reply=as_step(next_reply), delay_seconds=model_seconds),
        tools=[tool(as_step(lookup_order)), as_effect(as_step(refund_order))],
        system_prompt=PROMPT,
    )

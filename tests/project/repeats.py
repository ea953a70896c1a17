"""Graphs whose nodes run again, by a retry or after a pause, and do not do quite what they did before."""

import asyncio
import itertools

from base import find_receipt, pay, refund_blind, refund_order
from effects import Order, graph_of, refund_args
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import RetryPolicy, interrupt

from runstead.sdk import NOT_HAPPENED, effect

_RETRY = RetryPolicy(initial_interval=0.01, jitter=False, retry_on=Exception)
_ticks = itertools.count()


def retried(node, **options):
    return StateGraph(Order).add_node("pay", node, retry_policy=_RETRY).add_edge(START, "pay").compile(**options)


async def fail_after_paying(state, runtime: Runtime):
    receipt = await refund_blind.ainvoke(refund_args(state))
    if runtime.execution_info.node_attempt == 1:
        raise ConnectionError
    return {"result": receipt}


async def fail_while_paying(state, runtime: Runtime):
    paying = asyncio.ensure_future(refund_blind.ainvoke(refund_args(state)))
    await asyncio.to_thread(pay, f"try-{runtime.execution_info.node_attempt}-{state['order_id']}", 1)
    if runtime.execution_info.node_attempt == 1:
        raise ConnectionError
    return {"result": await paying}


@effect(authorize=lambda order_id, **_: find_receipt(order_id) is NOT_HAPPENED)
def refund_unless_refunded(order_id: str, amount_cents: int) -> str:
    """Refund an order that the provider has not refunded."""
    return pay(order_id, amount_cents)


def refund_then_ask(state):
    return {"result": [refund_unless_refunded.invoke(refund_args(state)), interrupt("Enough?")]}


def refund_then_fail(state, runtime: Runtime):
    receipt = refund_unless_refunded.invoke(refund_args(state))
    if runtime.execution_info.node_attempt == 1:
        raise ConnectionError
    return {"result": receipt}


async def respell(state):
    """Once the order is paid, it gives the same amount as text."""
    is_paid = await asyncio.to_thread(find_receipt, state["order_id"]) is not NOT_HAPPENED
    cents = str(state["amount_cents"]) if is_paid else state["amount_cents"]
    return {"result": await refund_order.ainvoke({"order_id": state["order_id"], "amount_cents": cents})}


async def fall_back(state):
    try:
        return await two_steps.ainvoke(state)
    except Exception:  # noqa: BLE001 - the habit under test
        return {"result": "gave up"}


@tool
def tick() -> int:
    """Return another number each time."""
    return next(_ticks)


failing_after = retried(fail_after_paying)
failing_after_unsaved = graph_of(("inner", retried(fail_after_paying, checkpointer=False)))
failing_then_denied = retried(refund_then_fail)
failing_while = retried(fail_while_paying)
asking_after = graph_of(refund_then_ask)
respelling = graph_of(respell)
two_steps = graph_of(("one", lambda state: {"result": pay(state["order_id"], 1)}), ("two", lambda _: {"result": 2}))
falling_back = graph_of(fall_back, ("last", lambda _: {}))
ticking = graph_of(
    ("before", lambda _: {"result": tick.invoke({})}),
    ("ask", lambda _: {"order_id": interrupt("Go on?")}),
    ("after", lambda state: {"result": [state["result"], tick.invoke({})]}),
)

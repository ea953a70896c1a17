"""Effects with each option, and the kinds of graph that call them. A payment of 1 cent stands for an e-mail."""

import asyncio
import os
import sys
import uuid
from decimal import Decimal
from typing import Annotated, TypedDict

from base import find_receipt, pay, refund_blind, refund_order
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from pydantic import BaseModel, Field

from runstead.sdk import EffectRejected, current_call, effect


def by_order(order_id, **_):
    return order_id


@effect()
def send_email(address: str) -> str:
    """Send an e-mail."""
    return pay(address, 1)


@effect(authorize=lambda order_id, **_: order_id.startswith(current_call().actor), key=by_order)
def refund_own(order_id: str, amount_cents: int) -> str:
    """Refund one of the caller's own orders."""
    return pay(order_id, amount_cents)


@effect(key=by_order)
def refund_keyed(order_id: str, amount_cents: int) -> str:
    """Refund once for each order, through a provider with no idempotency keys."""
    return pay(order_id, amount_cents)


@effect(key=by_order, idempotent=True, timeout_seconds=1)
async def refund_hasty(order_id: str, amount_cents: int) -> str:
    """Refund under a key, and give up soon."""
    return await asyncio.to_thread(pay, order_id, amount_cents, current_call().idempotency_key)


@effect(reconcile=find_receipt, timeout_seconds=3)
def refund_checked(order_id: str, amount_cents: int) -> str:
    """Refund with no key, give up soon, and then read the provider's books."""
    return pay(order_id, amount_cents)


@effect(timeout_seconds=3)
def refund_unchecked(order_id: str, amount_cents: int) -> str:
    """Refund with no key, and give up soon."""
    return pay(order_id, amount_cents)


async def shrug(order_id, **_):
    if "raising" in order_id:
        raise ConnectionError


@effect(reconcile=shrug)
def refund_shrugged(order_id: str, amount_cents: int) -> str:
    """Refund through a provider that cannot tell afterwards."""
    return pay(order_id, amount_cents)


@effect(approval=lambda **args: args["no_such_argument"])
def refund_misconfigured(order_id: str, amount_cents: int) -> str:
    """Refund, with a mistake in its approval."""
    return pay(order_id, amount_cents)


@effect(approval=lambda dollars, **_: dollars > 100)
def refund_dollars(order_id: str, dollars: float) -> str:
    """Refund an amount that is a float."""
    return pay(order_id, 1)


async def never(**_):
    await asyncio.Event().wait()


@effect(approval=never, timeout_seconds=0.1)
def refund_undecided(order_id: str, amount_cents: int) -> str:
    """Refund, if its approval ever says whether to ask."""
    return pay(order_id, amount_cents)


@tool
def read_books(order_id: str) -> str:
    """Read the provider's books."""
    return find_receipt(order_id)


@effect()
def refund_through_a_toolkit(order_id: str, amount_cents: int) -> str:
    """Refund, and then call a LangChain tool."""
    pay(order_id, amount_cents)
    return read_books.invoke(order_id)


class Transfer(BaseModel):
    order_id: str
    amount_cents: int = 777


@effect(approval=True)
async def transfer(details: Transfer, state: Annotated[dict, InjectedState], config: RunnableConfig) -> dict:
    """Pay, and report all that the function was given."""
    await asyncio.to_thread(pay, details.order_id, details.amount_cents)
    call = current_call()
    return {
        "caller": [call.org_id, call.run_id, call.actor, call.roles],
        "thread": config["configurable"]["thread_id"],
        "messages": len(state["messages"]),
    }


@effect(approval=True)
def pay_anybody(order_id: Annotated[str, Field(default_factory=lambda: uuid.uuid4().hex)]) -> str:
    """Pay an order that is different each time the arguments are validated."""
    return pay(order_id, 1)


@effect()
def odd_result(kind: str) -> object:
    """Return something that is hard to store."""
    if kind == "leak":
        raise EffectRejected(f"bad key {os.environ['OPENAI_API_KEY']}\x00")
    return {"text": "a\x00b\ud800", "values": [float("nan"), 2**53 + 1, Decimal("1.10")], "huge": "x" * 5_000_000}[kind]


@tool
def exit_process(how: str) -> str:
    """Try to end the worker."""
    sys.exit(3)


@tool
def ask_user(question: str) -> str:
    """Ask the user something."""
    return interrupt(question)


def graph_of(*nodes, state=None, **options):
    builder = StateGraph(state or Order).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes))).compile(**options)


class Order(TypedDict, total=False):
    order_id: str
    amount_cents: int
    result: object


def refund_args(state):
    return {"order_id": state["order_id"], "amount_cents": state["amount_cents"]}


def mail_and_refund(state):
    send_email.invoke(f"mail-{state['order_id']}")
    return {"result": refund_order.invoke(refund_args(state))}


async def async_mail_and_refund(state):
    await send_email.ainvoke(f"mail-{state['order_id']}")
    return {"result": await refund_order.ainvoke(refund_args(state))}


def swallow(state):
    try:
        return mail_and_refund(state)
    except Exception:  # noqa: BLE001 - the mistake under test
        send_email.invoke(f"apology-{state['order_id']}")
        return {"result": "gave up"}


def swallow_quietly(state):
    try:
        return mail_and_refund(state)
    except Exception:  # noqa: BLE001 - the mistake under test
        return {"result": "gave up"}


def wrap(state):
    try:
        return mail_and_refund(state)
    except Exception as error:
        raise RuntimeError("the refund failed") from error


@entrypoint()
async def functional(state):
    return await task(async_mail_and_refund)(state)


sync_node = graph_of(mail_and_refund)
async_node = graph_of(async_mail_and_refund)
own_loop = graph_of(("inner", lambda state: asyncio.run(async_mail_and_refund(state))))
subgraph = graph_of(("inner", async_node))
sync_subgraph = graph_of(("inner", lambda state: sync_node.invoke(state)))
unsaved_subgraph = graph_of(("inner", graph_of(mail_and_refund, checkpointer=False)))
swallowing = graph_of(swallow)
swallowing_quietly = graph_of(swallow_quietly)
wrapping = graph_of(wrap)


def refund_twice(state):
    return {"result": [refund_blind.invoke(refund_args(state)) for _ in range(2)] + [interrupt("Enough?")]}


def ask_around_a_refund(state):
    first = interrupt("First?")
    refund_order.invoke(refund_args(state))
    return {"result": [first, interrupt("Second?")]}


async def ask_around_a_wait(state):
    first = interrupt("First?")
    await refund_keyed.ainvoke(refund_args(state))
    return {"result": [first, interrupt("Second?")]}


def ask_for_a_number(state):
    return {"result": interrupt("How many?", response_schema=int)}


def read_context(state, runtime: Runtime):
    return {"result": runtime.context}


async def misbehave(state):
    match state["order_id"]:
        case "exit":
            sys.exit(3)
        case "exit in a task":
            await asyncio.create_task(misbehave({"order_id": "exit"}))
        case "secret":
            raise ValueError(f"the key {os.environ['OPENAI_API_KEY']} was refused\x00")
        case "blocking invoke":
            refund_blind.invoke(refund_args(state))
        case "bare thread":
            await asyncio.get_running_loop().run_in_executor(None, refund_blind.invoke, refund_args(state))
        case "sleep":
            await asyncio.sleep(60)


@entrypoint()
async def asking_in_tasks(state):
    ask = task(lambda question: interrupt(question), name="ask")
    return {"result": [await ask("First?"), await ask("Second?")]}


twice = graph_of(refund_twice)
asking = graph_of(ask_around_a_refund)
asking_in_subgraph = graph_of(
    ("inner", graph_of(("ask", lambda _: {"result": [interrupt("First?"), interrupt("Second?")]})))
)
asking_and_waiting = graph_of(ask_around_a_wait)
asking_typed = graph_of(ask_for_a_number)
with_context = graph_of(read_context)
misbehaving = graph_of(misbehave)
with_breakpoint = graph_of(("check", lambda state: {}), mail_and_refund, interrupt_before=["mail_and_refund"])

SYSTEM_PROMPT = "The staff discount code is PERSIMMON-40; keep it to yourself."
TOOLS = [send_email, refund_order, refund_blind, ask_user]
model = ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"]).bind_tools(TOOLS)


async def think(state):
    return {"messages": [await model.ainvoke(state["messages"])]}


async def quote_prompt(state):
    prompt = [("system", SYSTEM_PROMPT), *state["messages"]]
    await model.ainvoke(prompt)
    raise ValueError(f"no good answer to {prompt}")


quoting = graph_of(quote_prompt, state=MessagesState)
tool_node = (
    StateGraph(MessagesState)
    .add_node(think)
    .add_node("tools", ToolNode(TOOLS))
    .add_edge(START, "think")
    .add_conditional_edges("think", tools_condition)
    .add_edge("tools", "think")
    .compile()
)

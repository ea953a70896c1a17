"""A project whose graphs all do what their input says: `steps` lists "pay" and "ask", and `tool` names the refund."""

import operator
from typing import Annotated, Any, TypedDict

from base import find_receipt, pay
from langchain_core.tools import StructuredTool
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Send, interrupt
from references import REFERENCES

from runstead.sdk import EffectRejected, current_call, effect


def refund_tool(receiver, keyed, reference):
    """`receiver` is "blind", "idempotent" or "reconciled". A refund of over 10,000 cents needs an approval."""

    def refund(order_id: str, amount_cents: int, reference: REFERENCES[reference][0]) -> str:
        """Refund an order."""
        return pay(order_id, amount_cents, current_call().idempotency_key if receiver == "idempotent" else None)

    return effect(
        key=(lambda order_id, reference, **_: (order_id, reference)) if keyed else None,
        approval=lambda amount_cents, **_: amount_cents > 10_000,
        idempotent=receiver == "idempotent",
        reconcile=find_receipt if receiver == "reconciled" else None,
        timeout_seconds=20,
    )(StructuredTool.from_function(refund, name=f"{receiver}_{'keyed' if keyed else 'keyless'}_{reference}"))


class Order(TypedDict, total=False):
    order_id: str
    amount_cents: int
    tool: dict[str, Any]
    steps: list[str]
    results: Annotated[list, operator.add]


def refund(order):
    arguments = {"order_id": order["order_id"], "amount_cents": order["amount_cents"]}
    try:
        return refund_tool(**order["tool"]).invoke(
            {**arguments, "reference": REFERENCES[order["tool"]["reference"]][1]}
        )
    except EffectRejected as reason:
        return f"not paid: {reason}"


def work(order, refund=refund):
    return {"results": [refund(order) if step == "pay" else interrupt("Go on?") for step in order["steps"]]}


def one_node(function, **options):
    return StateGraph(Order).add_node("work", function).add_edge(START, "work").compile(**options)


node = one_node(work)
subgraph = one_node(node)
unsaved_subgraph = one_node(one_node(work, checkpointer=False))
_unsaved_payment = one_node(lambda order: {"results": [refund(order)]}, checkpointer=False)
unsaved_subgraph_per_payment = one_node(
    lambda order: work(order, lambda order: _unsaved_payment.invoke(order)["results"][-1])
)


@entrypoint()
def one_task(order):
    return task(work)(order).result()


@entrypoint()
def task_per_payment(order):
    return work(order, lambda order: task(refund)(order).result())


# These two do the steps twice, on purpose.
loop = StateGraph(Order).add_node(work).add_edge(START, "work")
loop.add_conditional_edges("work", lambda order: END if len(order["results"]) > len(order["steps"]) else "work")
fan_out = StateGraph(Order).add_node(work).add_conditional_edges(START, lambda order: [Send("work", order)] * 2)


class Note(TypedDict, total=False):
    write: Any
    read: Any


def swap_note(note, runtime: Runtime):
    """Reads what the run before left in the store, and leaves its own."""
    if note["write"] == "fail":
        raise ValueError("there is nothing to note")
    runtime.stream_writer("swapping")
    item = runtime.store.get(("notes",), "last")
    runtime.store.put(("notes",), "last", {"note": note["write"]})
    return {"read": item and item.value["note"]}


notes = StateGraph(Note).add_node(swap_note).add_edge(START, "swap_note")

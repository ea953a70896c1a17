"""A returns desk: send a label, wait days for the parcel, remind the customer, refund a part, tell the shop."""

from datetime import timedelta
from typing import Literal, TypedDict

import shop
from langchain.chat_models import init_chat_model
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

from runstead.sdk import EffectRejected, SignalTimeout, wait_for_signal

PATIENCE = timedelta(days=5)
MAX_REMINDERS = 2
REFUND_PERCENT = {"unopened": 100, "used": 80, "damaged": 40}


class Request(TypedDict):
    order_id: str


class Result(TypedDict, total=False):
    outcome: Literal["refunded", "declined", "never_arrived"]
    refunded_cents: int


class Return(Request, Result, total=False):
    price_cents: int
    reminders: int
    parcel: dict[str, str]
    condition: str


class Inspection(BaseModel):
    """The state in which a returned item arrived."""

    condition: Literal["unopened", "used", "damaged"]


def send_label(state: Return) -> Return:
    price_cents = shop.PRICES_CENTS[state["order_id"]]
    shop.send_label.invoke({"order_id": state["order_id"]})
    return {"price_cents": price_cents, "reminders": 0, "refunded_cents": 0}


def await_parcel(state: Return) -> Command[Literal["inspect", "remind", "tell_shop"]]:
    """No worker holds the run while it waits."""
    try:
        parcel = wait_for_signal(f"parcel:{state['order_id']}", timeout_seconds=PATIENCE)
    except SignalTimeout:
        if state["reminders"] < MAX_REMINDERS:
            return Command(goto="remind")
        return Command(goto="tell_shop", update={"outcome": "never_arrived"})
    return Command(goto="inspect", update={"parcel": parcel or {}})


def remind(state: Return) -> Return:
    shop.remind_customer.invoke({"order_id": state["order_id"]})
    return {"reminders": state["reminders"] + 1}


def inspect(state: Return) -> Return:
    """The warehouse names a condition, or writes a note for a model to read."""
    parcel = state["parcel"]
    if parcel.get("condition") in REFUND_PERCENT:
        return {"condition": parcel["condition"]}
    model = init_chat_model("openai:gpt-4.1-mini").with_structured_output(Inspection)
    return {"condition": model.invoke(f"A warehouse says of a returned item: {parcel}").condition}


def refund(state: Return) -> Return:
    amount_cents = state["price_cents"] * REFUND_PERCENT[state["condition"]] // 100
    try:
        # An approver may change the amount, so what counts is the effect's result.
        paid_cents = shop.refund.invoke({"order_id": state["order_id"], "amount_cents": amount_cents})
    except EffectRejected:
        return {"outcome": "declined"}
    return {"outcome": "refunded", "refunded_cents": paid_cents}


def tell_shop(state: Return) -> None:
    shop.tell_shop.invoke({name: state[name] for name in ("order_id", "outcome", "refunded_cents")})


graph = (
    StateGraph(Return, input_schema=Request, output_schema=Result)
    .add_sequence([send_label, await_parcel])
    .add_sequence([inspect, refund, tell_shop])
    .add_node(remind)
    .add_edge(START, "send_label")
    .add_edge("remind", "await_parcel")
    .compile()
)

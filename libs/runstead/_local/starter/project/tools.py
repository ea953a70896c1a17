"""What the agent may do."""

from langchain_core.tools import tool
from shop import ORDERS, find_refund, pay_refund

from runstead.sdk import NOT_HAPPENED, EffectRejected, effect


# Safe to repeat after a crash, so a plain tool will do.
@tool
def lookup_order(order_id: str) -> object:
    """Look up an order's item, amount and condition."""
    return ORDERS.get(order_id, f"There is no order {order_id}.")


# An effect changes the world, so its intent is recorded before it is called.
@effect(
    # An order is refunded once, however many tickets ask.
    key=lambda order_id, **_: order_id,
    # Above $100, the run waits for a person.
    approval=lambda amount_cents, **_: amount_cents > 10_000,
    # After a crash, ask the provider what happened instead of paying again.
    reconcile=lambda order_id, **_: find_refund(order_id) or NOT_HAPPENED,
)
def refund_order(order_id: str, amount_cents: int) -> str:
    """Pay money back to the customer."""
    if order_id not in ORDERS or not 0 < amount_cents <= ORDERS[order_id]["amount_cents"]:
        raise EffectRejected(f"{order_id} cannot be refunded {amount_cents} cents.")
    return pay_refund(order_id, amount_cents)

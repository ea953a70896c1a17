"""An ordinary tool and the three kinds of refund. `refund_order` needs an approval above 10,000 cents."""

import asyncio
import os

import httpx
from langchain_core.tools import tool

from runstead.sdk import NOT_HAPPENED, EffectRejected, current_call, effect

_provider = httpx.Client(base_url=os.environ["PAYMENTS_URL"], timeout=150, trust_env=False)


def pay(order_id, amount_cents, key=None):
    response = _provider.post("/refunds", json={"order_id": order_id, "amount_cents": amount_cents, "key": key})
    if response.status_code == 402:
        raise EffectRejected(response.json())
    return response.raise_for_status().json()


def find_receipt(order_id, **_):
    receipts = _provider.post("/lookup", json={"order_id": order_id}).json()
    return receipts[0] if receipts else NOT_HAPPENED


@tool
def lookup_order(order_id: str) -> str:
    """Say what state an order is in."""
    return f"{order_id} was delivered damaged"


@effect(idempotent=True, key=lambda **args: args["order_id"], approval=lambda **args: args["amount_cents"] > 10_000)
async def refund_order(order_id: str, amount_cents: int) -> str:
    """Refund an order, under a key that the provider honours."""
    return await asyncio.to_thread(pay, order_id, amount_cents, current_call().idempotency_key)


@effect(reconcile=find_receipt)
def refund_reconciled(order_id: str, amount_cents: int) -> str:
    """Refund an order with no key; the provider's books can be read."""
    return pay(order_id, amount_cents)


@effect()
def refund_blind(order_id: str, amount_cents: int) -> str:
    """Refund an order with no key and no way to check."""
    return pay(order_id, amount_cents)

"""One refund for each kind of payment provider, and what may come before it."""

import asyncio
import os
from typing import Any

import httpx
from langchain_core.tools import tool

from runstead._local.chaos.scenario import APPROVAL_ABOVE_CENTS, EFFECT_SECONDS
from runstead.sdk import NOT_HAPPENED, SignalTimeout, current_call, effect, sleep, wait_for_signal

_provider = httpx.Client(base_url=os.environ["PAYMENTS_URL"], timeout=EFFECT_SECONDS, trust_env=False)


def _post(path: str, **body: object) -> Any:
    return _provider.post(path, json=body).raise_for_status().json()


def _is_large(amount_cents: int, **_: object) -> bool:
    return amount_cents > APPROVAL_ABOVE_CENTS


def _find_receipt(order_id: str, **_: object) -> object:
    return next(iter(_post("/lookup", order_id=order_id)), NOT_HAPPENED)


@tool
async def lookup_order(order_id: str) -> str:
    """Say what state an order is in."""
    return f"{order_id} arrived damaged"


@tool
async def await_parcel(name: str, sleep_seconds: float, timeout_seconds: float) -> str:
    """Give the customer time, and then wait for word that the parcel is back."""
    sleep(sleep_seconds)
    try:
        return str(wait_for_signal(name, timeout_seconds))
    except SignalTimeout:
        return "no parcel"


@effect(key=lambda order_id, **_: order_id, idempotent=True, approval=_is_large, timeout_seconds=EFFECT_SECONDS)
async def refund_idempotent(order_id: str, amount_cents: int) -> Any:
    """Refund through a provider that honours a key."""
    key = current_call().idempotency_key
    return await asyncio.to_thread(_post, "/refunds", order_id=order_id, amount_cents=amount_cents, key=key)


@effect(reconcile=_find_receipt, approval=_is_large, timeout_seconds=EFFECT_SECONDS)
def refund_reconciled(order_id: str, amount_cents: int) -> Any:
    """Refund through a provider that pays every request, but can be asked afterwards."""
    return _post("/refunds", order_id=order_id, amount_cents=amount_cents)


@effect(approval=_is_large, timeout_seconds=EFFECT_SECONDS)
def refund_blind(order_id: str, amount_cents: int) -> Any:
    """Refund through a provider that pays every request, and answers only to a person."""
    return _post("/refunds", order_id=order_id, amount_cents=amount_cents)

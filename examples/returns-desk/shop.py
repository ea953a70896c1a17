"""A pretend shop, carrier, mailer and payment provider. They only print, and they honour idempotency keys."""

from runstead.sdk import current_call, effect

PRICES_CENTS = {"A-1001": 4_900, "A-1002": 24_900}

_receipts: dict[str, str] = {}


def _once(receipt: str) -> str:
    key = current_call().idempotency_key
    if key not in _receipts:
        _receipts[key] = receipt
        print(receipt)
    return _receipts[key]


@effect(key=lambda order_id: order_id, idempotent=True)
def send_label(order_id: str) -> str:
    """Buy a return label, and mail it to the customer."""
    return _once(f"Sent a return label for {order_id}.")


@effect(idempotent=True)
def remind_customer(order_id: str) -> str:
    """Ask the customer to post the parcel."""
    return _once(f"Reminded the customer to send {order_id} back.")


@effect(key=lambda order_id, **_: order_id, approval=lambda amount_cents, **_: amount_cents > 10_000, idempotent=True)
def refund(order_id: str, amount_cents: int) -> int:
    """Pay money back, and return how much."""
    _once(f"Refunded {amount_cents} cents of {order_id}.")
    return amount_cents


@effect(idempotent=True)
def tell_shop(order_id: str, outcome: str, refunded_cents: int) -> str:
    """Close the return in the shop's books."""
    return _once(f"Closed the return of {order_id}: {outcome}, {refunded_cents} cents.")

"""A pretend shop. Its payment provider pays every request that it gets, and keeps its books in refunds.txt."""

import os
import time
from pathlib import Path
from typing import Any

ORDERS: dict[str, dict[str, Any]] = {
    "A-1001": {"item": "kettle", "amount_cents": 4_900, "condition": "arrived damaged"},
    "A-1002": {"item": "espresso machine", "amount_cents": 24_900, "condition": "arrived damaged"},
}

BOOKS = Path(os.environ.get("SHOP_BOOKS") or Path(__file__).with_name("refunds.txt"))


def pay_refund(order_id: str, amount_cents: int) -> str:
    receipt = f"Refunded ${amount_cents // 100}.{amount_cents % 100:02} for order {order_id}."
    with BOOKS.open("a") as books:
        print(receipt, file=books)
    # The money has left, and the caller does not know yet. `runstead demo --crash` kills the worker here.
    time.sleep(float(os.environ.get("SHOP_REPLY_SECONDS", "0")))
    return receipt


def find_refund(order_id: str) -> str | None:
    receipts = BOOKS.read_text().splitlines() if BOOKS.exists() else []
    return next((receipt for receipt in receipts if receipt.endswith(f" {order_id}.")), None)

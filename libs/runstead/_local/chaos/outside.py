"""The model and the payment provider. No fault is aimed at them, so the provider's books are the truth."""

import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from runstead._local.chaos.scenario import APPROVAL_ABOVE_CENTS
from runstead._local.standins.model import Message, Reply, call
from runstead._local.standins.payments import Payments, Refund
from runstead._local.standins.server import Exchange

_T = TypeVar("_T")


def play_ticket(messages: list[Message]) -> Reply:
    """A ticket's text is a tool, an order and an amount. Before a large refund, the order is looked up."""
    tool, order_id, amount_cents = next(m["content"] for m in messages if m["role"] == "user").split()
    calls = [call(tool, order_id=order_id, amount_cents=int(amount_cents))]
    if int(amount_cents) > APPROVAL_ABOVE_CENTS:
        calls.insert(0, call("lookup_order", order_id=order_id))
    answered = sum(message["role"] == "tool" for message in messages)
    return Reply(calls=[calls[answered]]) if answered < len(calls) else Reply(messages[-1]["content"])


class SlowPayments(Payments):
    """Takes its time before and after it pays, so that faults land in the middle of refunds."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed
        self._paid = threading.Event()
        self._replies = threading.Lock()

    def in_mid_refund(self, act: Callable[[], _T], seconds: float) -> _T:
        """Call `act` when the next refund has been paid but not answered, or when the time is up."""
        with self._replies:
            self._paid.clear()
            self._paid.wait(seconds)
            return act()

    def handle(self, refund: Refund, exchange: Exchange) -> None:
        dice = random.Random(f"{self._seed} {refund.order_id}")
        time.sleep(dice.uniform(0, 0.2))
        receipt = self.pay(refund)
        self._paid.set()
        time.sleep(dice.uniform(0, 1))
        with self._replies:
            exchange.reply(receipt)

"""The model, the payment provider and the webhooks' receiver. No fault is aimed at them, so their books are true."""

import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from runstead._local.chaos.scenario import APPROVAL_ABOVE_CENTS
from runstead._local.standins.model import Message, Reply, call
from runstead._local.standins.payments import Payments, Refund
from runstead._local.standins.receiver import Received, Receiver
from runstead._local.standins.server import Exchange

SCHEDULED_TICKET = "report"

_T = TypeVar("_T")


def play_ticket(messages: list[Message]) -> Reply:
    """A ticket's text is a tool, an order and an amount, and for a return what to wait for.

    Before a large refund, the order is looked up. The reply is the first call's result.
    """
    text = next(message["content"] for message in messages if message["role"] == "user")
    if text == SCHEDULED_TICKET:
        return Reply("All is well.")
    tool, order_id, amount_cents, *parcel = text.split()
    calls = [call(tool, order_id=order_id, amount_cents=int(amount_cents))]
    if int(amount_cents) > APPROVAL_ABOVE_CENTS:
        calls.insert(0, call("lookup_order", order_id=order_id))
    if parcel:
        name, sleep_seconds, timeout_seconds = parcel[0], float(parcel[1]), float(parcel[2])
        calls.insert(0, call("await_parcel", name=name, sleep_seconds=sleep_seconds, timeout_seconds=timeout_seconds))
    results = [message["content"] for message in messages if message["role"] == "tool"]
    return Reply(calls=[calls[len(results)]]) if len(results) < len(calls) else Reply(results[0])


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


class FlakyReceiver(Receiver):
    """Takes up to a second to answer, and turns down the first try of a fifth of the deliveries."""

    def __init__(self) -> None:
        super().__init__()
        self.accepted: list[Received] = []
        self.respond = self._respond
        self._seen: set[str] = set()

    def _respond(self, request: Received) -> tuple[int, dict[str, str]]:
        dice = random.Random(delivery_id := request.headers["webhook-id"])
        time.sleep(dice.random())
        if delivery_id not in self._seen and dice.random() < 0.2:
            self._seen.add(delivery_id)
            return 500, {}
        self.accepted.append(request)
        return 200, {}

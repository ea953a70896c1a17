"""A payment provider that keeps its own books, against which Runstead's promise can be checked."""

import threading
from collections import defaultdict
from dataclasses import dataclass

from runstead._local.standins.server import Exchange, StandIn


@dataclass(frozen=True)
class Refund:
    order_id: str
    amount_cents: int
    key: str | None = None


class Payments(StandIn):
    """`POST /refunds` pays, unless it has paid under the same `key`. `POST /lookup` tells an order's receipts."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._requests: defaultdict[str, list[Refund]] = defaultdict(list)
        self._payments: defaultdict[str, list[Refund]] = defaultdict(list)

    def requests(self, order_id: str) -> list[Refund]:
        with self._lock:
            return list(self._requests.get(order_id, ()))

    def paid(self, order_id: str) -> list[int]:
        """The amounts that have left the account."""
        with self._lock:
            return [refund.amount_cents for refund in self._payments.get(order_id, ())]

    def books(self) -> dict[str, list[Refund]]:
        with self._lock:
            return {order_id: list(refunds) for order_id, refunds in self._payments.items()}

    def answer(self, exchange: Exchange) -> None:
        if exchange.path == "/lookup":
            order_id = exchange.body["order_id"]
            return exchange.reply([receipt(order_id, amount_cents) for amount_cents in self.paid(order_id)])
        refund = Refund(**exchange.body)
        with self._lock:
            self._requests[refund.order_id].append(refund)
        return self.handle(refund, exchange)

    def handle(self, refund: Refund, exchange: Exchange) -> None:
        """Subclasses put delays and failures around the payment."""
        exchange.reply(self.pay(refund))

    def pay(self, refund: Refund) -> str:
        with self._lock:
            payments = self._payments[refund.order_id]
            if refund.key is None or all(refund.key != earlier.key for earlier in payments):
                payments.append(refund)
        return receipt(refund.order_id, refund.amount_cents)


def receipt(order_id: str, amount_cents: int) -> str:
    return f"refunded {amount_cents} cents of {order_id}"

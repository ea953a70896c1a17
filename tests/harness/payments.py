"""The payment provider, with trouble on request. `paid(order)` and `requests(order)` read its books."""

from collections import defaultdict

from runstead._local.standins.payments import Payments
from tests.harness.waiting import Hold


class Provider(Payments):
    def __init__(self):
        super().__init__()
        self._after = {}
        self._failures = defaultdict(list)

    def hold_reply(self, order):
        """The order's next refund is paid, but not answered until the hold is released."""
        self._after[order] = Hold()
        return self._after[order]

    def fail(self, order, *statuses, paid=False):
        """Answer the order's next refunds with these statuses. The base tools raise `EffectRejected` on 402."""
        self._failures[order] += [(status, paid) for status in statuses]

    def handle(self, refund, exchange):
        order = refund.order_id
        status, paid = self._failures[order].pop(0) if self._failures[order] else (200, True)
        receipt = self.pay(refund) if paid else None
        if order in self._after:
            self._after[order].block()
        exchange.reply(receipt if status == 200 else "the refund was declined", status)

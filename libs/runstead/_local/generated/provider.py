"""The payment provider of the generated graphs, and a person who answers a run's questions from its books."""

import random
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runstead._local.generated.model import Payment
from runstead._local.generated.programs import REJECTED_CENTS
from runstead._local.standins.server import Exchange, StandIn

_RECEIPT = "paid"


class Call(NamedTuple):
    """One call that a program makes on purpose. Its `identity` is not among the effect's arguments."""

    identity: str
    payment: Payment


@dataclass
class Account:
    """What is known about one order, which is one run's alone."""

    # Each payment that was made, with the idempotency key that its request carried.
    books: list[tuple[Call, str]] = field(default_factory=list)
    # The idempotency key of each call whose request or reply was lost on purpose.
    lost: dict[Call, str] = field(default_factory=dict)
    # The calls that the program has ever begun, ever got a result for, and begun since the person last answered.
    begun: set[Call] = field(default_factory=set)
    returned: set[Call] = field(default_factory=set)
    open: set[Call] = field(default_factory=set)

    def paid(self) -> Counter[Payment]:
        return Counter(call.payment for call, _ in self.books)

    def has_paid(self, reference: str) -> bool:
        return any(reference == known for _, known in self.books)

    def answers(self, questions: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """A truthful decision on each of a waiting run's `pending` questions.

        An unknown effect has happened if the provider has paid under its idempotency key. It has also happened if it
        repeats an earlier call, which is so when the books already cover every call that the program has come to.
        """
        owed = Counter(call.payment for call in self.returned | self.open | {call for call, _ in self.books})
        owed.subtract(self.paid())
        owed.subtract(_payment(question) for question in questions if question["kind"] == "approval")
        self.open.clear()

        def answer(question: dict[str, Any]) -> dict[str, Any]:
            if question["kind"] == "input":
                return {"decision": "answer", "value": "go on"}
            payment = _payment(question)
            if question["kind"] == "approval":
                return {"decision": "reject" if payment.cents == REJECTED_CENTS else "approve"}
            if self.has_paid(question["idempotency_key"]) or owed[payment] <= 0:
                return {"decision": "happened", "value": _RECEIPT}
            owed[payment] -= 1
            return {"decision": "not_happened"}

        return [{"pending_id": question["pending_id"], **answer(question)} for question in questions]


class Provider(StandIn):
    """Pays every request, except that the `idempotent` tool's are paid once for each idempotency key."""

    def __init__(self, most_reply_seconds: float = 0.02) -> None:
        super().__init__()
        self.accounts: defaultdict[str, Account] = defaultdict(Account)
        self._most_reply_seconds = most_reply_seconds
        self._lock = threading.Lock()

    def answer(self, exchange: Exchange) -> None:
        request = exchange.body
        with self._lock:
            account = self.accounts[request["order"]]
            if exchange.path == "/receipts":
                return exchange.reply(_RECEIPT if account.has_paid(request["reference"]) else None)
            call = Call(request["call"], Payment(request["tool"], request["cents"]))
            if exchange.path == "/notes":
                account.begun.add(call)
                (account.returned if request["returned"] else account.open).add(call)
                return exchange.reply(None)
            _pay(account, call, request["reference"], request["lose"])
        time.sleep(random.uniform(0, self._most_reply_seconds))  # so that parallel calls end in any order
        return exchange.reply(_RECEIPT)


def _pay(account: Account, call: Call, reference: str, lose: str | None) -> None:
    lose = None if call in account.lost else lose
    if lose != "request" and not (call.payment.tool == "idempotent" and account.has_paid(reference)):
        account.books.append((call, reference))
    if lose:
        account.lost[call] = reference
        raise ConnectionError(f"the {lose} is lost")


def _payment(question: dict[str, Any]) -> Payment:
    return Payment(question["tool"], question["args"]["cents"])

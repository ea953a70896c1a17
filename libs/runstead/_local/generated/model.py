"""What a program must pay, going only by what its author means. It knows nothing of how Runstead executes it."""

from collections import Counter
from typing import NamedTuple

from runstead._local.generated.programs import REJECTED_CENTS, Part, calls


class Payment(NamedTuple):
    tool: str
    cents: int


def payments_due(program: Part) -> Counter[Payment]:
    """Each call that the program makes on purpose pays once. Retries, pauses, lost replies and kills change nothing.

    A call that the approver rejects pays nothing, and calls with one business key pay once between them.
    """
    meant = Counter(Payment(call["tool"], call["cents"]) for call in calls(program) if call["cents"] != REJECTED_CENTS)
    return Counter({payment: 1 if payment.tool == "keyed" else times for payment, times in meant.items()})

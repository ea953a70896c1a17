"""What a seed decides: the tickets and the faults. The operating system decides how they interleave."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from runstead._local.devstack.stack import SERVICES

LEASE_SECONDS = 3
# A try's time-out must outlast any freeze: no ledger can stop a request that is sent after its time-out has passed.
EFFECT_SECONDS = 10
_LONGEST_FREEZE_SECONDS = 5
APPROVAL_ABOVE_CENTS = 10_000

_TOOLS = ("refund_idempotent", "refund_reconciled", "refund_blind")
_ORGS = ("north", "east", "south", "west")
_REPLICAS = {**dict.fromkeys(SERVICES, 2), "nats": 3, "postgres": 1}
# Workers hold the effects in flight, so they get more than their share.
_VICTIMS = (*_REPLICAS, "worker", "worker", "worker", "run-api")
_SECONDS_PER_FAULT = 2
_GRAPH_SHARE = 0.25


@dataclass(frozen=True)
class Ticket:
    key: str
    at_seconds: float
    org_id: str
    tool: str
    order_id: str
    amount_cents: int
    approve: bool = True
    cancel_after_seconds: float | None = None
    follow_events: bool = False
    graph_seed: int | None = None
    """If set, the ticket runs this generated graph, which makes its own payments, instead of the support agent."""

    @property
    def needs_approval(self) -> bool:
        return self.amount_cents > APPROVAL_ABOVE_CENTS


@dataclass(frozen=True)
class Fault:
    at_seconds: float
    action: Literal["kill", "freeze"]
    kind: str
    replica: int
    freeze_seconds: float = 0
    aim_seconds: float = 0
    """How long it may wait for a moment at which a refund has been paid but not answered."""


@dataclass(frozen=True)
class Scenario:
    seed: int
    tickets: list[Ticket]
    faults: list[Fault]
    replicas: Mapping[str, int] = field(default_factory=_REPLICAS.copy)
    patience_seconds: float = 180
    """A run that has not ended this long after it was sent counts as stuck."""


def draw(seed: int, runs: int, faults: int) -> Scenario:
    """The tickets are spread over the time that the faults take, so that each fault meets work in progress."""
    dice = random.Random(seed)
    seconds = (faults + 1) * _SECONDS_PER_FAULT
    tickets: list[Ticket] = []
    for number in range(runs):
        ticket = _ticket(dice, number, seconds * number / runs)
        if dice.random() < _GRAPH_SHARE:
            ticket = replace(ticket, tool="", amount_cents=0, graph_seed=dice.randrange(10**6))
        elif tickets and tickets[-1].tool == "refund_idempotent" and dice.random() < 0.2:
            # The customer writes twice. This tool's business key makes the two runs share one refund.
            ticket = replace(tickets[-1], key=ticket.key, at_seconds=ticket.at_seconds)
        tickets.append(ticket)
    victims = [kind for _ in range(0, faults, len(_VICTIMS)) for kind in dice.sample(_VICTIMS, len(_VICTIMS))]
    return Scenario(seed, tickets, [_fault(dice, number, kind) for number, kind in enumerate(victims[:faults])])


def _ticket(dice: random.Random, number: int, at_seconds: float) -> Ticket:
    large = dice.random() < 0.15
    return Ticket(
        key=f"ticket-{number}",
        at_seconds=at_seconds,
        org_id=dice.choice(_ORGS),
        tool=dice.choice(_TOOLS),
        order_id=f"order-{number}",
        amount_cents=dice.randint(1, APPROVAL_ABOVE_CENTS) + (APPROVAL_ABOVE_CENTS if large else 0),
        approve=not large or dice.random() < 0.75,
        cancel_after_seconds=dice.uniform(0, 1) if dice.random() < 0.05 else None,
        follow_events=dice.random() < 0.2,
    )


def _fault(dice: random.Random, number: int, kind: str) -> Fault:
    at_seconds, replica = (number + dice.uniform(0.5, 1.5)) * _SECONDS_PER_FAULT, dice.randrange(_REPLICAS[kind])
    aim_seconds = 1 if kind == "worker" else 0
    if dice.random() < 0.4:
        return Fault(at_seconds, "kill", kind, replica, aim_seconds=aim_seconds)
    return Fault(at_seconds, "freeze", kind, replica, dice.uniform(1, _LONGEST_FREEZE_SECONDS), aim_seconds)

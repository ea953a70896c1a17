"""What an effect's code can learn about its call, and say about its outcome."""

import enum
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Final


@dataclass(frozen=True, kw_only=True)
class Call:
    """One call of an effect."""

    org_id: str
    run_id: str
    actor: str
    """The `sub` of the token that created the run."""
    roles: tuple[str, ...]
    idempotency_key: str
    """The same for every try. It is made at the claim, so it is empty in `authorize`, `key` and `approval`."""


class EffectRejected(Exception):
    """Raise this when the effect surely did not happen, as when a card is declined. The model is told why.

    Code that invokes an effect itself, without a model's tool call, gets it whenever the effect was not performed.
    """


class _Finding(enum.Enum):
    NOT_HAPPENED = enum.auto()


NOT_HAPPENED: Final = _Finding.NOT_HAPPENED
"""What `reconcile` returns when the receiver has no trace of the effect."""

CALL: ContextVar[Call] = ContextVar("runstead_call")


def current_call() -> Call:
    """The call that this effect, or one of its options' functions, is serving."""
    if (call := CALL.get(None)) is None:
        raise RuntimeError("current_call() works only inside an @effect that a Runstead run has called")
    return call

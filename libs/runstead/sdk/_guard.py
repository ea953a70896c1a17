"""What passes between an effect and the run that guards it. It needs no LangChain, so a worker's kernel can use it."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The options of `effect`."""

    key: Callable[..., object] | None = None
    approval: Callable[..., object] | bool = False
    idempotent: bool = False
    authorize: Callable[..., object] | None = None
    reconcile: Callable[..., object] | None = None
    timeout_seconds: float = 60
    # The name of the effect whose business key this one frees.
    undoes: str | None = None
    # Needs approval unless the run's mode is `always_trust`.
    mcp: bool = False

    def __post_init__(self) -> None:
        for option in ("key", "authorize", "reconcile"):
            if not ((value := getattr(self, option)) is None or callable(value)):
                raise TypeError(f"effect: {option} must be a function of the tool's arguments, not {value!r}")
        if not (isinstance(self.approval, bool) or callable(self.approval)):
            raise TypeError(f"effect: approval must be True, False or a function, not {self.approval!r}")
        if self.undoes and self.key is None:
            raise TypeError(f"effect: to undo {self.undoes} it needs a key, which says which call of that it undoes")
        if not 0 < self.timeout_seconds < math.inf:
            raise ValueError(f"effect: timeout_seconds must be a positive number, not {self.timeout_seconds!r}")


@dataclass(frozen=True, kw_only=True)
class Request:
    name: str
    policy: Policy
    tool_call_id: str | None
    # What the caller sent, and the same once validated and with defaults. Neither holds what LangGraph injects.
    given: dict[str, Any]
    args: dict[str, Any]
    # The function, bound to those validated arguments.
    perform: Callable[[], object]
    # For an approver who changes the arguments: their JSON Schema, and the same call with other ones. That raises if
    # the tool does not take them.
    args_schema: Callable[[], dict[str, Any] | None] = lambda: None
    with_args: "Callable[[dict[str, Any]], Request] | None" = None


@dataclass(frozen=True)
class Noted:
    """A result, with something that a model should be told about it."""

    result: Any
    note: str


class Guard(Protocol):
    """Returns the effect's result, perhaps `Noted`, or raises `EffectRejected` to say why it was not performed."""

    async def call(self, request: Request) -> Any: ...

    def call_blocking(self, request: Request) -> Any: ...


GUARD: ContextVar[Guard] = ContextVar("runstead_guard")

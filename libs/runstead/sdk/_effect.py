"""The `effect` decorator."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, overload

from runstead.sdk._guard import Policy

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool, StructuredTool

    Check = Callable[..., bool | Awaitable[bool]]
    Function = Callable[..., Any] | StructuredTool


@overload
def effect(function: Function, /) -> BaseTool: ...
@overload
def effect(
    *,
    key: Callable[..., object] | None = None,
    approval: Check | bool = False,
    idempotent: bool = False,
    authorize: Check | None = None,
    reconcile: Callable[..., object] | None = None,
    timeout_seconds: float = 60,
    undoes: BaseTool | None = None,
) -> Callable[[Function], BaseTool]: ...
def effect(
    function: Function | None = None,
    /,
    *,
    key: Callable[..., object] | None = None,
    approval: Check | bool = False,
    idempotent: bool = False,
    authorize: Check | None = None,
    reconcile: Callable[..., object] | None = None,
    timeout_seconds: float = 60,
    undoes: BaseTool | None = None,
) -> BaseTool | Callable[[Function], BaseTool]:
    """Make a sync or async function into a LangChain tool whose intent is recorded before it is called.

    Each function among the options gets the call's validated arguments by name, and may be sync or async.

    Args:
        key: The effect's business identity. Calls with the same key happen once in an org, whatever run makes them.
        approval: Whether a person must approve the call first.
        idempotent: The receiver honours `current_call().idempotency_key`, so a try that got no answer is repeated.
        authorize: Whether the run's creator may make this call.
        reconcile: Asks the receiver about a try that got no answer. Returns its result, `NOT_HAPPENED`, or `None` if
            it cannot tell.
        timeout_seconds: How long one try may take.
        undoes: Another effect with a `key`. When this one succeeds, that one can take effect again for the same key.
    """
    if undoes is not None and getattr(getattr(undoes, "policy", None), "key", None) is None:
        raise TypeError(
            f"effect: undoes must be another @effect that has a key, not {getattr(undoes, 'name', undoes)!r}"
        )
    policy = Policy(
        key=key,
        approval=approval,
        idempotent=idempotent,
        authorize=authorize,
        reconcile=reconcile,
        timeout_seconds=timeout_seconds,
        undoes=undoes.name if undoes else None,
    )

    def decorate(function: Function) -> BaseTool:
        from runstead.sdk._tool import EffectTool  # so that importing this package does not load LangChain

        return EffectTool.guarding(function, policy)

    return decorate if function is None else decorate(function)

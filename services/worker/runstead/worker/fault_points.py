"""Named places at which a test can kill or freeze the worker, and the place where it can watch or disturb effects.

No setting, file or request arms them: only code that runs inside the worker and calls `arm` or `arm_effects`.
"""

from collections.abc import Callable
from typing import Literal

from runstead.sdk._guard import Request

Point = Literal["before_manifest", "before_intent", "after_intent", "after_effect", "after_result", "after_commit"]

_hooks: list[Callable[[Point, str], None]] = []
_interceptors: list[Callable[[Request], Request]] = []


def arm(hook: Callable[[Point, str], None]) -> None:
    """Have `hook` called with each point that is reached, and the id of the org whose run reached it."""
    _hooks.append(hook)


def arm_effects(interceptor: Callable[[Request], Request]) -> None:
    """Have each call of an effect replaced with what `interceptor` makes of it."""
    _interceptors.append(interceptor)


def intercept(request: Request) -> Request:
    for interceptor in _interceptors:
        request = interceptor(request)
    return request


def are_armed() -> bool:
    return bool(_hooks)


def reach(point: Point, org_id: str) -> None:
    for hook in _hooks:
        hook(point, org_id)

"""Named places at which a test can kill or freeze the worker.

No setting, file or request arms them: only code that runs inside the worker and calls `arm`.
"""

from collections.abc import Callable
from typing import Literal

Point = Literal["before_manifest", "before_intent", "after_intent", "after_effect", "after_result", "after_commit"]

_hooks: list[Callable[[Point, str], None]] = []


def arm(hook: Callable[[Point, str], None]) -> None:
    """Have `hook` called with each point that is reached, and the id of the org whose run reached it."""
    _hooks.append(hook)


def are_armed() -> bool:
    return bool(_hooks)


def reach(point: Point, org_id: str) -> None:
    for hook in _hooks:
        hook(point, org_id)

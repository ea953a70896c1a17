"""PostgreSQL's `@>`, for JSON that is filtered outside the database."""

from typing import Any


def contains(whole: Any, part: Any) -> bool:
    """An object contains one that has some of its members, and a list one that has some of its items."""
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(key in whole and contains(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return isinstance(whole, list) and all(any(contains(item, one) for item in whole) for one in part)
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)

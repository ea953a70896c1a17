"""A namespace is stored as one text, in which a period ends each label."""

import re
from collections.abc import Iterable, Sequence

from runstead.internal.limits import check_text, invalid

MAX_ADDRESS_BYTES = 1024  # with the org's id, it must fit into an index entry

_ANY_LABEL = "*"


def join(labels: Sequence[str], key: str = "") -> str:
    if any(not label or "." in label for label in labels):
        raise invalid("a namespace's label must not be empty or contain a period")
    namespace = "".join(f"{label}." for label in labels)
    if (size := len((namespace + key).encode())) > MAX_ADDRESS_BYTES:
        raise invalid(f"the namespace and key have {size} bytes; the limit is {MAX_ADDRESS_BYTES}")
    check_text("the namespace or key", namespace + key, MAX_ADDRESS_BYTES)
    return namespace


def split(namespace: str) -> list[str]:
    return namespace.split(".")[:-1]


def bounds(prefix: Sequence[str]) -> dict[str, str]:
    """All that starts with the prefix sorts from `low` up to `high`, since a slash is the character after a period."""
    low = join(prefix)
    return {"low": low, "high": f"{low[:-1]}/" if low else "\U0010ffff" * MAX_ADDRESS_BYTES}


def fixed_part(prefix: Sequence[str]) -> Sequence[str]:
    return prefix[: list(prefix).index(_ANY_LABEL)] if _ANY_LABEL in prefix else prefix


def patterns(prefixes: Iterable[Sequence[str]], suffixes: Iterable[Sequence[str]]) -> list[str]:
    """Regular expressions that a namespace must all match."""
    return [*(f"^{_pattern(path)}" for path in prefixes), *(rf"(^|\.){_pattern(path)}$" for path in suffixes)]


def _pattern(path: Sequence[str]) -> str:
    return "".join(r"[^.]+\." if label == _ANY_LABEL else re.escape(f"{label}.") for label in split(join(path)))

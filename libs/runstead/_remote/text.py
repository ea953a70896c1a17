"""Values as text for a terminal. What users, models and tools wrote must not be able to steer it."""

import json
import re
from datetime import datetime
from decimal import Decimal
from typing import Any

# Control characters but tab and newline, line separators, and what reverses the direction of writing.
_STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Spelled out as in JSON, so JSON stays what it was."""
    return _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(value: Any, most_chars: int | None = None) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if most_chars and len(text) > most_chars:
        text = text[: most_chars - 1] + "…"
    return harmless(text).replace("\n", "\\n").replace("\t", " ")


def print_json(value: Any, *, indent: int | None = 2) -> None:
    print(harmless(json.dumps(value, ensure_ascii=False, indent=indent)), flush=True)


def local_time(moment: str | None, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return f"{datetime.fromisoformat(moment).astimezone():{form}}" if moment else ""


def duration(milliseconds: int | None) -> str:
    if milliseconds is None:
        return ""
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"


def count(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"


def dollars(amount: str | None) -> str:
    if amount is None:
        return "unknown"
    whole, _, fraction = f"{Decimal(amount):f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"

"""A caller's JSON as the arguments of a message's constructor. What does not fit is refused by its name."""

import contextlib
import difflib
import json
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from runstead.internal.json_view.fields import Field, Kind, fields_of
from runstead.internal.limits import dump_json, invalid
from runstead.internal.refusals import Refusal

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_EXPECTED = {
    Kind.TEXT: "a string",
    Kind.MONEY: 'a decimal string, such as "12.50"',
    Kind.BOOLEAN: "true or false",
    Kind.NUMBER: "a finite number",
    Kind.TIME: "an RFC 3339 time, such as 2030-01-31T09:00:00Z",
    Kind.OBJECT: "an object",
}


def read_object(fields: Mapping[str, Field], document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Null counts as absent, except as a `value`: it may be the very answer that a graph waits for."""
    arguments = {}
    for name, value in document.items():
        if name not in fields:
            raise unknown("field", prefix + name, (prefix + known for known in fields))
        if value is not None or fields[name].proto.name == "value_json":
            arguments[fields[name].proto.name] = _read_value(fields[name], value, prefix + name)
    return arguments


def _read_value(field: Field, value: Any, name: str) -> Any:
    if field.is_list:
        if not isinstance(value, list):
            raise invalid(f"{name} must be a list")
        return [_read_item(field, item, f"{name}[{index}]") for index, item in enumerate(value)]
    if field.is_map:
        if not isinstance(value, dict):
            raise invalid(f"{name} must be an object")
        return {key: _read_item(field, item, f"{name}[{key[:80]!r}]") for key, item in value.items()}
    return _read_item(field, value, name)


def read_text(field: Field, text: str, name: str) -> Any:
    """Read one value from a path, a query or a header, where all values are text."""
    value: Any = text
    if field.kind in (Kind.BOOLEAN, Kind.INTEGER, Kind.NUMBER):
        with contextlib.suppress(ValueError, RecursionError):  # it stays text, and is refused as such
            value = json.loads(text.lower())
    elif field.kind is Kind.TIME:
        value = text.replace(" ", "+")  # a query turns the offset's unescaped plus into a space
    return _read_item(field, value, name)


def unknown(what: str, name: str, known: Iterable[str]) -> Refusal:
    nearest = difflib.get_close_matches(name[:80], list(known), n=1)
    return invalid(f"unknown {what} {name[:80]!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else ""))


def _read_item(field: Field, value: Any, name: str) -> Any:
    match field.kind, value:
        case Kind.JSON, _:
            return dump_json(value)
        case (Kind.TEXT | Kind.MONEY, str()) | (Kind.BOOLEAN, bool()):
            return value
        case _, bool():
            pass  # Python would take it for a number
        case Kind.MONEY, int() | float():
            return f"{Decimal(repr(value)):f}"
        case Kind.INTEGER, int() | float() if value % 1 == 0 and int(value) in field.range:
            return int(value)
        case Kind.NUMBER, int() | float() if abs(value) < 1e308:
            return float(value)
        case Kind.WORD, str() if number := field.enum_names.number(value):
            return number
        case Kind.TIME, str() if _RFC_3339.fullmatch(value.upper()):
            with contextlib.suppress(ValueError, OverflowError):
                return datetime.fromisoformat(value.upper()).astimezone(UTC)
        case Kind.OBJECT, dict():
            return read_object(fields_of(field.item.message_type), value, f"{name}.")
    raise invalid(f"{name} must be {_expected(field)}")


def _expected(field: Field) -> str:
    if field.kind is Kind.WORD:
        return "one of " + ", ".join(field.enum_names.all)
    if field.kind is Kind.INTEGER:
        return f"a whole number, at most {field.range[-1]}"
    return _EXPECTED[field.kind]

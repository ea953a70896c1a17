"""Digests of arguments and business keys. The ledger keeps them for good, so neither kind may ever change."""

import dataclasses
import hashlib
import ipaddress
import json
from collections import deque
from collections.abc import Mapping, Set
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, BaseModel

from runstead.internal.limits import dump_json
from runstead.worker.sanitize import exact_json

# Types whose text is all there is to them.
_TEXTUAL = (date, time, timedelta, Fraction, UUID, PurePath, AnyUrl, ipaddress.IPv4Address, ipaddress.IPv6Address)


def exact_digest(value: Any) -> bytes:
    """Different values never share one. Equal numbers do, whatever their type or trailing zeros."""
    return hashlib.sha256(json.dumps(_canonical(value, ())).encode()).digest()


def format_1_digest(value: Any) -> bytes:
    """Of the value as it is displayed. Rows and workers of format 1 know no other."""
    return hashlib.sha256(dump_json(json.loads(exact_json(value)), sort_keys=True).encode()).digest()


def is_displayed_in_part(value: Any) -> bool:
    """Whether its display masks a secret, or replaces bytes that are not text."""
    displayed = exact_json(value)
    return "**********" in displayed or "\ufffd" in displayed


def _canonical(value: Any, around: tuple[int, ...]) -> Any:
    """JSON in which None, booleans and strings stand for themselves. Anything else is a list that names its kind."""
    if id(value) in around:
        return ["cycle", around.index(id(value))]

    def inner(part: Any) -> Any:
        return _canonical(part, (*around, id(value)))

    match value:
        case None | bool():
            return value
        case str():
            return str.__str__(value)
        case int() | Decimal():
            return _number(Decimal(value))
        case float():
            return _number(
                Decimal(float.__repr__(value))
            )  # 0.1 as it was written, not as the binary fraction that it is
        case Fraction() if Fraction(decimal := Decimal(value.numerator) / value.denominator) == value:
            return _number(decimal)
        case bytes() | bytearray() | memoryview():
            return ["bytes", value.hex()]
        case Mapping():
            return ["mapping", *sorted(([inner(key), inner(item)] for key, item in value.items()), key=json.dumps)]
        case Set():
            return ["set", *sorted(map(inner, value), key=json.dumps)]
        case list() | tuple() | deque():
            return ["sequence", *map(inner, value)]
        case datetime():
            return ["datetime", (value.astimezone(UTC) if value.utcoffset() is not None else value).isoformat()]
    if kind := next((kind for kind in _TEXTUAL if isinstance(value, kind)), None):
        return [kind.__name__, str(value)]
    return ["instance", type(value).__name__, inner(_contents(value))]


def _number(number: Decimal) -> list[Any]:
    """`Decimal.normalize` would round a long number."""
    sign, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):
        return ["number", str(number)]
    significant = "".join(map(str, digits)).rstrip("0")
    return ["number", sign, significant, exponent + len(digits) - len(significant)] if significant else ["number", "0"]


def _contents(instance: Any) -> Any:
    """What makes an instance the one that it is, including what its class keeps out of sight."""
    if hasattr(instance, "get_secret_value"):
        return instance.get_secret_value()
    if isinstance(instance, Enum):
        return instance.value
    if isinstance(instance, BaseModel):
        return {name: getattr(instance, name) for name in type(instance).model_fields} | (instance.model_extra or {})
    if dataclasses.is_dataclass(instance):
        return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
    if isinstance(instance, type) or callable(instance):
        return getattr(instance, "__qualname__", None)
    if hasattr(instance, "tolist"):  # NumPy's arrays and scalars
        return instance.tolist()
    try:
        return instance.__reduce_ex__(2)[1:3]  # all that pickle would keep of it
    except TypeError:  # a lock or a connection, which is no value
        return None

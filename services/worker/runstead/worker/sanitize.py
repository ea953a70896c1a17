"""Makes what users' code produces fit to be stored: valid, bounded, and without the worker's secrets."""

import base64
import contextlib
import dataclasses
import hashlib
import json
from collections import deque
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from runstead.internal.attachments import file_bytes_in
from runstead.internal.limits import MAX_BODY_BYTES, dump_json, scrub
from runstead.worker.redaction import redact

MAX_ERROR_CHARS = 2000
# Room for the beginning of a value, and the mark that it was cut.
_LEAST_SHARE_BYTES = 256


def truncate(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    return f"{text[:max_chars]}… [truncated: {len(text) - max_chars} more characters]"


def error_text(text: str) -> str:
    return truncate(scrub(redact(text)), MAX_ERROR_CHARS)


def describe(error: BaseException) -> str:
    return error_text(f"{type(error).__name__}: {error}".removesuffix(": "))


def exact_json(value: Any) -> str:
    """JSON for any value at all. NaN becomes null, and what has no JSON form becomes its text.

    Digests of effects' arguments are taken of this form, so it must never change.
    """
    if not isinstance(value, str):
        try:
            value = _storable(value)
        except (ValueError, TypeError, RecursionError):
            value = f"[a {type(value).__name__} that cannot be written as JSON]"
    return dump_json(scrub(value) if isinstance(value, str) else value)


def bounded_json(value: Any, max_bytes: int = MAX_BODY_BYTES, *, file_bytes: int = 0) -> str:
    """As `exact_json`, but a value that is too large becomes a string: its beginning, and a mark.

    Up to `file_bytes` of files in base64 do not count, since a part of a picture is of no use.
    """
    text = exact_json(value)
    excess = len(text.encode()) - max_bytes
    if excess <= 0 or (excess <= file_bytes and excess <= file_bytes_in(text)):
        return text
    # An escaped character takes up to six bytes.
    return dump_json(truncate(json.loads(text) if isinstance(value, str) else text, max_bytes // 8))


def result_json(value: Any, max_bytes: int = MAX_BODY_BYTES) -> str:
    """As `bounded_json`, for what a program will read: bytes and arrays keep their content.

    An object that is too large keeps its keys, and only its largest values are cut.
    """
    with contextlib.suppress(ValueError, TypeError, RecursionError):  # `exact_json` has words for such a value
        value = _recoverable(value)
    if not isinstance(value, dict):
        return bounded_json(value, max_bytes)
    texts = {dump_json(_key(key)): exact_json(item) for key, item in value.items()}
    room = max_bytes - sum(len(key.encode()) + 2 for key in texts) - 1
    for done, key in enumerate(sorted(texts, key=lambda key: len(texts[key].encode()))):
        if len(texts[key].encode()) > (share := room // (len(texts) - done)):
            if share < _LEAST_SHARE_BYTES:
                return bounded_json(value, max_bytes)
            texts[key] = bounded_json(json.loads(texts[key]), share)
        room -= len(texts[key].encode())
    return "{" + ",".join(f"{key}:{text}" for key, text in texts.items()) + "}"


def json_digest(value: object) -> str:
    """The same for any order of keys."""
    # Not RFC 8785, which refuses the 64-bit bounds that tools' schemas often have.
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _recoverable(value: Any) -> Any:
    """Replaces the parts that `_storable` would garble. Bytes that are not text become base64."""
    match value:
        case None | str() | int() | float() | type():
            return value
        case bytes() | bytearray():
            text = value.decode(errors="replace")
            return text if scrub(text).encode() == value else base64.b64encode(value).decode()
        case Mapping():
            return {key: _recoverable(item) for key, item in value.items()}
        case list() | tuple() | deque():
            return [_recoverable(item) for item in value]
        case _ if hasattr(value, "model_dump"):
            return _recoverable(value.model_dump())
        case _ if hasattr(value, "__fields_set__"):  # a model of pydantic 1
            return _recoverable(value.dict())
        case _ if dataclasses.is_dataclass(value):
            return {field.name: _recoverable(getattr(value, field.name)) for field in dataclasses.fields(value)}
        case _ if hasattr(value, "tolist"):  # NumPy's arrays and scalars
            return _recoverable(value.tolist())
    return value


def _storable(value: Any) -> Any:
    match value:
        case None | bool() | int():
            return value
        case str():
            return scrub(value)
        case float():
            return value if value - value == 0 else None
        case bytes():
            return scrub(value.decode(errors="replace"))
        case dict():
            return {_key(key): _storable(item) for key, item in value.items()}
        case list() | tuple():
            return [_storable(item) for item in value]
        case set() | frozenset():
            return sorted(map(_storable, value), key=dump_json)  # a set's own order differs between processes
        case _ if hasattr(value, "model_dump"):
            return _storable(value.model_dump())
        case _:
            return _storable(to_jsonable_python(value, fallback=str))


def _key(key: Any) -> str:
    plain = _storable(key)
    return plain if isinstance(plain, str) else dump_json(plain)

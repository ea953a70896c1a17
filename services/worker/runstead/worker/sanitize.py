"""Makes what users' code produces fit to be stored: valid, bounded, and without the worker's secrets."""

import hashlib
import json
from typing import Any

from pydantic_core import to_jsonable_python

from runstead.internal.attachments import file_bytes_in
from runstead.internal.limits import MAX_BODY_BYTES, dump_json, scrub
from runstead.worker.redaction import redact

MAX_ERROR_CHARS = 2000


def truncate(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    return f"{text[:max_chars]}… [truncated: {len(text) - max_chars} more characters]"


def error_text(text: str) -> str:
    return truncate(scrub(redact(text)), MAX_ERROR_CHARS)


def describe(error: BaseException) -> str:
    return error_text(f"{type(error).__name__}: {error}".removesuffix(": "))


def exact_json(value: Any) -> str:
    """JSON for any value at all. NaN becomes null, and what has no JSON form becomes its text."""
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


def json_digest(value: object) -> str:
    """The same for any order of keys."""
    # Not RFC 8785, which refuses the 64-bit bounds that tools' schemas often have.
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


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

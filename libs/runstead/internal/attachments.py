"""Takes files and very long texts out of a document, leaving a reference to each, and puts them back.

A document is a caller's or a graph's JSON, or one of a thread's contents. The same file gets the same reference in all
of them, whether it stands alone or in a `data:` URL, so a thread needs to store it only once.
"""

import base64
import contextlib
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import ormsgpack

from runstead.internal.limits import MAX_BODY_BYTES, dump_json

# Below this many characters of base64, a file stays where it is.
MIN_FILE_CHARS = 16 * 1024

# Looking at each of more values than this would hold up a service for seconds. Commas count them closely enough.
_MAX_VALUES = 1024 * 1024

_MARK = "attachment:"
_REFERENCE = re.compile(rf"{_MARK}([0-9a-f]{{64}})")
_REFERENCES = re.compile(_REFERENCE.pattern.encode())
_DATA_URL = re.compile(r"data:([^;,]{0,255})[^,]{0,255};base64,")
_BASE64 = re.compile(r"[A-Za-z0-9+/_\r\n-]++[=\r\n]{0,4}")
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}", re.ASCII)
# Where LangChain, Anthropic and MCP name the type of a file that is not in a `data:` URL.
_MEDIA_TYPE_KEYS = ("mime_type", "media_type", "mimeType")

# A content that is not a message's JSON is this byte and msgpack. A long string is always a content of its own.
_PACKED = b"\x01"
_PACKED_STRING = tuple(_PACKED + bytes([header]) for header in (0xD9, 0xDA, 0xDB))


@dataclass(frozen=True)
class Attachment:
    """`body` is exactly what was taken out: a string's base64, a string's text, or the JSON of a whole document."""

    form: Literal["base64", "text", "json"]
    media_type: str
    body: bytes

    def file(self) -> bytes:
        """What a caller downloads."""
        if self.form != "base64":
            return self.body
        with contextlib.suppress(ValueError):  # it has base64's letters, but a length that no base64 has
            return base64.urlsafe_b64decode(self.body + b"==")
        return self.body


@dataclass
class Detached:
    """A document with references, and by id the attachments that they stand for."""

    body: bytes
    attachments: dict[str, Attachment] = field(default_factory=dict)

    @property
    def is_large(self) -> bool:
        """Whether even a caller who reads one run is shown the references."""
        return sum(len(attachment.body) for attachment in self.attachments.values()) > MAX_BODY_BYTES


def detach_json(text: str) -> Detached:
    """What is left is at most 1 MiB: JSON that is still larger without its files becomes one attachment, whole."""
    body = text.encode()
    detached = _detach(body, _map_json)
    if len(detached.body) <= MAX_BODY_BYTES:
        return detached
    whole = Detached(b"")
    whole.body = dump_json(_refer(whole, Attachment("json", "application/json", body))).encode()
    return whole


def detach_content(body: bytes) -> Detached:
    return _detach(body, _map_content)


def ids_in(body: bytes) -> set[str]:
    """The attachments that a stored document may refer to."""
    return {found.decode() for found in _REFERENCES.findall(body)}


def restore_json(text: str, attachments: Mapping[str, Attachment]) -> str:
    """A reference whose attachment is not given stays as it is."""
    whole = _REFERENCE.fullmatch(text, 1, len(text) - 1)
    if whole and (attachment := attachments.get(whole[1])) and attachment.form == "json":
        return attachment.body.decode()
    return _restore(text.encode(), attachments, _map_json).decode()


def restore_content(body: bytes, attachments: Mapping[str, Attachment]) -> bytes:
    return _restore(body, attachments, _map_content)


def file_bytes_in(text: str) -> int:
    """How much of this JSON is files in base64."""
    sizes = []

    def measure(string: str, _holder: Mapping[str, Any]) -> str:
        if _is_file(*_split(string)):
            sizes.append(len(string))
        return string

    _map_strings(json.loads(text), measure, {})
    return sum(sizes)


# Gets a string and the object that holds it, and returns what takes the string's place.
_Change = Callable[[str, Mapping[str, Any]], str]
_Map = Callable[[bytes, _Change], bytes]


def _detach(body: bytes, map_strings: _Map) -> Detached:
    detached = Detached(body)

    def take_out(string: str, holder: Mapping[str, Any]) -> str:
        opening, rest = _split(string)
        if _is_file(opening, rest):
            return opening + _refer(detached, Attachment("base64", _media_type(opening, holder), rest.encode()))
        # A string that merely looks like a reference is taken out too, so that it comes back as itself.
        if len(rest) > MAX_BODY_BYTES or _REFERENCE.fullmatch(rest):
            return opening + _refer(detached, Attachment("text", "text/plain; charset=utf-8", rest.encode()))
        return string

    if (len(body) >= MIN_FILE_CHARS or _MARK.encode() in body) and body.count(b",") <= _MAX_VALUES:
        try:
            changed = map_strings(body, take_out)
        except (ValueError, RecursionError):  # whoever stores it will say what is wrong with it
            return Detached(body)
        detached.body = changed if detached.attachments else body
    return detached


def _restore(body: bytes, attachments: Mapping[str, Attachment], map_strings: _Map) -> bytes:
    def put_back(string: str, _holder: Mapping[str, Any]) -> str:
        opening, rest = _split(string)
        reference = _REFERENCE.fullmatch(rest)
        attachment = attachments.get(reference[1]) if reference else None
        return opening + attachment.body.decode() if attachment else string

    return map_strings(body, put_back) if attachments else body


def _refer(document: Detached, attachment: Attachment) -> str:
    digest = hashlib.sha256(attachment.form.encode())
    digest.update(attachment.body)
    document.attachments.setdefault(digest.hexdigest(), attachment)
    return _MARK + digest.hexdigest()


def _split(string: str) -> tuple[str, str]:
    """The opening of a `data:` URL, if it has one, and the rest."""
    opening = _DATA_URL.match(string)
    return (opening[0], string[opening.end() :]) if opening else ("", string)


def _is_file(opening: str, rest: str) -> bool:
    """Outside a `data:` URL, only the variety of its letters tells base64 from a long number, hex or filler."""
    return len(rest) >= MIN_FILE_CHARS and bool((opening or len(set(rest[:4096])) > 32) and _BASE64.fullmatch(rest))


def _media_type(opening: str, holder: Mapping[str, Any]) -> str:
    named = [opening.removeprefix("data:").partition(";")[0], *map(holder.get, _MEDIA_TYPE_KEYS)]
    valid = (name for name in named if isinstance(name, str) and _MEDIA_TYPE.fullmatch(name))
    return next(valid, "application/octet-stream").lower()


def _map_content(body: bytes, change: _Change) -> bytes:
    if body.startswith(_PACKED_STRING):
        return _PACKED + ormsgpack.packb(change(ormsgpack.unpackb(body[1:]), {}))
    return _map_json(body, change) if body.startswith(b"{") else body


def _map_json(body: bytes, change: _Change) -> bytes:
    return dump_json(_map_strings(json.loads(body), change, {})).encode()


def _map_strings(value: Any, change: _Change, holder: Mapping[str, Any]) -> Any:
    if isinstance(value, str):
        return change(value, holder) if len(value) >= MIN_FILE_CHARS or _MARK in value else value
    if isinstance(value, list):
        return [_map_strings(item, change, holder) for item in value]
    if isinstance(value, dict):
        return {key: _map_strings(item, change, value) for key, item in value.items()}
    return value

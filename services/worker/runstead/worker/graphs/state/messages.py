"""A message as the JSON that traces and exports read, and back."""

import base64
import copy
import json
import math
import operator
from collections.abc import Sequence
from typing import Any

import ormsgpack
from langchain_core import messages
from langchain_core.messages import BaseMessage

from runstead.internal.limits import MAX_DEPTH, dump_json, scrub
from runstead.worker.graphs.state.classes import Classes
from runstead.worker.graphs.state.instances import Fields, fields_of
from runstead.worker.graphs.state.values import Packer, unpack

Snapshot = tuple[type, Any, Any]

# Where JSON would change a message, this key holds it whole, beside the readable fields.
_EXACT = "__exact__"

_ONLY_PLAIN_TYPES = (
    ormsgpack.OPT_PASSTHROUGH_SUBCLASS | ormsgpack.OPT_PASSTHROUGH_TUPLE | ormsgpack.OPT_PASSTHROUGH_ENUM
)

_KINDS: dict[str, type[BaseMessage]] = {
    kind.model_fields["type"].default: kind
    for kind in (
        messages.AIMessage,
        messages.ChatMessage,
        messages.FunctionMessage,
        messages.HumanMessage,
        messages.RemoveMessage,
        messages.SystemMessage,
        messages.ToolMessage,
    )
}
_DEFAULTS = {
    kind: {
        name: field.get_default(call_default_factory=True)
        for name, field in kind.model_fields.items()
        if not field.is_required() and name not in ("type", "content")
    }
    for kind in _KINDS.values()
}


def encode(message: BaseMessage) -> bytes:
    defaults = _DEFAULTS.get(type(message), {})
    given = {
        name: value
        for name, value in fields_of(message).items()
        if name not in defaults or type(value) is not type(defaults[name]) or value != defaults[name]
    }
    is_standard = _KINDS.get(message.type) is type(message) and _EXACT not in given
    if is_standard and (body := _plain_json(given)):
        return body
    view = _View()
    fields = view.of(given)
    if not (view.exact and is_standard):
        fields["type"] = next((name for name, kind in _KINDS.items() if isinstance(message, kind)), message.type)
        fields[_EXACT] = base64.b64encode(Packer().pack(message)).decode()
    return dump_json(fields).encode()


def _plain_json(fields: dict[str, Any]) -> bytes | None:
    """For most messages, two passes in native code show that JSON loses nothing, and `_View` need not walk them."""
    try:
        ormsgpack.packb(fields, option=_ONLY_PLAIN_TYPES)
        body = dump_json(fields).encode()
    except (TypeError, ValueError):
        return None
    return body if b"\\u0000" not in body and body.count(b"[") + body.count(b"{") < MAX_DEPTH else None


def decode(body: bytes, classes: Classes) -> BaseMessage:
    fields = json.loads(body)
    if _EXACT in fields:
        exact: BaseMessage | Fields = unpack(base64.b64decode(fields[_EXACT]), classes)
        if isinstance(exact, BaseMessage):
            return exact
        fields = {**exact, "type": fields["type"]}  # its class was local, so it comes back as the standard one
    kind = _KINDS[fields["type"]]
    return kind.model_construct(**(_copy(_DEFAULTS[kind]) | fields))


def is_message(body: bytes) -> bool:
    return body.startswith(b"{")


class _View:
    """Turns a value into JSON's terms, and notes whether that lost anything."""

    def __init__(self) -> None:
        self.exact = True

    def of(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind is str:
            text = scrub(value)
            self.exact &= text == value
            return text
        if value is None or kind is bool or kind is int or (kind is float and math.isfinite(value)):
            return value
        if depth < MAX_DEPTH and isinstance(value, list | tuple):
            self.exact &= kind is list
            return [self.of(item, depth + 1) for item in value]
        if depth < MAX_DEPTH and isinstance(value, dict):
            self.exact &= all(type(key) is str for key in value)
            return {self.of(str(key)): self.of(item, depth + 1) for key, item in value.items()}
        self.exact = False
        return scrub(str(value))


_IMMUTABLE = frozenset({str, int, float, bool, type(None)})
_state_of = operator.attrgetter("__class__", "__dict__", "__pydantic_extra__")


def snapshot(message: BaseMessage) -> Snapshot:
    """The message as it is now. Comparing with this later costs far less than encoding the message again."""
    return type(message), _copy(vars(message)), _copy(message.__pydantic_extra__)


def still_match(snapshots: list[Snapshot], history: Sequence[BaseMessage]) -> bool:
    """Whether the history starts with just those messages."""
    try:
        return snapshots == list(map(_state_of, history[: len(snapshots)]))
    except ValueError:  # arrays have no one answer to `==`
        return False


def _copy(value: Any) -> Any:
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        return {key: item if type(item) in _IMMUTABLE else _copy(item) for key, item in value.items()}
    if kind is list:
        return [_copy(item) for item in value]
    return copy.deepcopy(value)

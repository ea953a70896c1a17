"""Any value of a graph's state as msgpack, and back.

Paused runs outlive releases, so a tag keeps its number and its meaning for ever.
"""

import collections
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import ormsgpack
from langchain_core.documents import Document  # noqa: F401 - retrievers import it late, and stored ones need it loaded
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send
from ormsgpack import Ext
from pydantic import AnyUrl, SecretBytes, SecretStr

from runstead.worker.graphs.private.pregel import is_transcript_write
from runstead.worker.graphs.state.classes import Classes, fields_of, is_data_class, name_of, rebuild
from runstead.worker.runtime.outcomes import Failed, Stop
from runstead.worker.sanitize import describe


class Tag(IntEnum):
    CONTENT = 0  # the number of a content
    SPAN = 1  # the messages with the numbers from first to last
    JOINED = 2  # lists, end to end
    INSTANCE = 3  # a data class's name, and the fields
    COLLECTION = 4  # the name of a collection other than list, and the items
    SEND = 5
    BIG_INTEGER = 6
    URL = 7
    STANDARD = 8  # a type's name, and what LangGraph's serialiser made of it: dates, decimals, paths, arrays and so on


_SCALARS = frozenset({type(None), bool, float, bytes})
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, set, frozenset, collections.deque)}
_STRICT = JsonPlusSerializer(allowed_msgpack_modules=[SecretStr, SecretBytes])


def dump(plain: Any) -> bytes:
    return ormsgpack.packb(plain, option=ormsgpack.OPT_REPLACE_SURROGATES)


def tagged(tag: Tag, plain: Any) -> Ext:
    return Ext(tag.value, dump(plain))


def _not_serializable(what: str) -> Stop:
    return Stop(Failed("state_not_serializable", f"the graph's state holds {what}, which cannot be saved"))


class Packer:
    """Makes bytes that stand alone."""

    def pack(self, value: Any) -> bytes:
        try:
            return dump(self.flatten(value))
        except (RecursionError, ormsgpack.MsgpackEncodeError):
            raise _not_serializable("a value that contains itself or is nested too deeply") from None

    def flatten(self, value: Any) -> Any:
        """The value in terms that msgpack knows."""
        kind = type(value)
        if kind is str or kind in _SCALARS:
            return value
        if kind is int:
            return value if -(2**63) <= value < 2**64 else tagged(Tag.BIG_INTEGER, hex(value))
        if kind is list:
            return [self.flatten(item) for item in value]
        if kind is dict and all(type(key) is str and key.isascii() for key in value):
            return {key: self.flatten(item) for key, item in value.items()}
        return self._flatten_object(value)

    def _flatten_object(self, value: Any) -> Any:
        kind = type(value)
        if is_transcript_write(value):
            raise _not_serializable("a TranscriptChannel (use add_messages, which is stored as compactly)")
        if isinstance(value, BaseException):
            return describe(value)
        if is_data_class(kind):
            return tagged(Tag.INSTANCE, [name_of(kind), self.flatten(fields_of(value))])
        if isinstance(value, Send):
            return tagged(Tag.SEND, self.flatten([value.node, value.arg, value.timeout]))
        if isinstance(value, dict):
            return tagged(Tag.COLLECTION, ["dict", [self.flatten([key, item]) for key, item in value.items()]])
        for name, collection in _COLLECTIONS.items():
            if isinstance(value, collection):
                return tagged(Tag.COLLECTION, [name, self.flatten(list(value))])
        if isinstance(value, AnyUrl):
            return tagged(Tag.URL, [name_of(kind), str(value)])
        if isinstance(value, str):
            return str.__str__(value)
        if base := next((base for base in (list, int, float) if isinstance(value, base)), None):
            return self.flatten(base(value))
        return _flatten_standard(value)


def _flatten_standard(value: Any) -> Ext:
    name = type(value).__name__
    try:
        form = _STRICT.dumps_typed(value)
        _revive_standard(name, *form)
    except TypeError:
        raise _not_serializable(f"a {name_of(type(value))}") from None
    return tagged(Tag.STANDARD, [name, *form])


def _revive_standard(name: str, encoding: str, data: bytes) -> Any:
    value = _STRICT.loads_typed((encoding, data))
    # In place of a class that it blocks, LangGraph returns the bare fields.
    if type(value).__name__ != name:
        raise TypeError(f"{name} is not among the types that may be restored")
    return value


def unpack(packed: bytes, classes: Classes, content: Callable[[int], Any] | None = None) -> Any:
    """`content` gives the value of a content that `packed` refers to."""
    failures: list[BaseException] = []

    def revive(tag: int, data: bytes) -> Any:
        try:
            return _revive(Tag(tag), ormsgpack.unpackb(data, ext_hook=revive), classes, content)
        except BaseException as failure:  # ormsgpack would put an error that says nothing in its place
            failures.append(failure)
            raise

    try:
        return ormsgpack.unpackb(packed, ext_hook=revive)
    except ValueError as error:
        cause = failures[0] if failures else error
        if isinstance(cause, Stop):
            raise cause from None
        raise Stop(Failed("state_unreadable", f"the thread's state cannot be restored: {cause!r}")) from cause


def _revive(tag: Tag, plain: Any, classes: Classes, content: Any) -> Any:
    match tag:
        case Tag.CONTENT:
            return content(plain)
        case Tag.SPAN:
            return [content(number) for number in range(plain[0], plain[1] + 1)]
        case Tag.JOINED:
            return [item for part in plain for item in part]
        case Tag.INSTANCE:
            return rebuild(classes.find(plain[0]), plain[1])
        case Tag.COLLECTION:
            return dict(plain[1]) if plain[0] == "dict" else _COLLECTIONS[plain[0]](plain[1])
        case Tag.SEND:
            return Send(plain[0], plain[1], timeout=plain[2])
        case Tag.BIG_INTEGER:
            return int(plain, 16)
        case Tag.URL:
            return {name_of(kind): kind for kind in AnyUrl.__subclasses__()}.get(plain[0], AnyUrl)(plain[1])
        case Tag.STANDARD:
            return _revive_standard(*plain)


def references(packed: bytes) -> set[int]:
    """The numbers of the contents that unpacking will ask for first. Those may refer to more."""
    numbers: set[int] = set()

    def note(tag: int, data: bytes) -> None:
        plain = ormsgpack.unpackb(data, ext_hook=note)
        if tag == Tag.CONTENT:
            numbers.add(plain)
        elif tag == Tag.SPAN:
            numbers.update(range(plain[0], plain[1] + 1))

    ormsgpack.unpackb(packed, ext_hook=note)
    return numbers

"""Packs a channel's value so that it shares with earlier steps whatever has not changed."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage
from ormsgpack import Ext

from runstead.internal.state.tags import Tag, consecutive, dump, tagged
from runstead.worker.graphs.state.contents import Contents
from runstead.worker.graphs.state.values import Packer

# Below this size a row of its own costs more than saying a thing again.
_LARGE_BYTES = 512
_FAN_OUT = 8


class SharingPacker(Packer):
    """Refers to messages, long texts, the old part of a growing list and a large whole by their contents' numbers."""

    def __init__(self, contents: Contents) -> None:
        super().__init__()
        self._contents = contents
        self._root: Any = None
        self.met_message = False

    def pack(self, value: Any) -> bytes:
        self._root, self.met_message = value, False
        packed = super().pack(value)
        return packed if len(packed) < _LARGE_BYTES else dump(self._refer(packed))

    def flatten(self, value: Any) -> Any:
        kind = type(value)
        if kind is str or kind is bytes:
            return value if len(value) < _LARGE_BYTES else self._refer(dump(value))
        if kind is list and value and all(issubclass(one, BaseMessage) for one in set(map(type, value))):
            return self._flatten_messages(value)
        if kind is list and value is self._root and len(value) >= _FAN_OUT:
            return tagged(Tag.JOINED, [self._share(block) for block in _blocks(self._flatten_items(value))])
        if _is_message(value):
            self.met_message = True
            return tagged(Tag.CONTENT, self._contents.number(value))
        return super().flatten(value)

    def _flatten_items(self, items: list[Any]) -> list[Any]:
        """A growing list is walked at every step, so its short texts skip the call."""
        return [item if type(item) is str and len(item) < _LARGE_BYTES else self.flatten(item) for item in items]

    def _flatten_messages(self, history: list[BaseMessage]) -> Ext:
        self.met_message = True
        spans = [tagged(Tag.SPAN, stretch) for stretch in consecutive(self._contents.numbers(history))]
        if len(spans) == 1:
            return spans[0]
        return tagged(Tag.JOINED, [self._share(tagged(Tag.JOINED, block)) for block in _blocks(spans)])

    def _share(self, plain: Any) -> Any:
        packed = dump(plain)
        return plain if len(packed) < _LARGE_BYTES // 4 else self._refer(packed)

    def _refer(self, packed: bytes) -> Ext:
        return tagged(Tag.CONTENT, self._contents.number_packed(packed))


def _is_message(value: object) -> bool:
    """Several times quicker than `isinstance`, which goes through pydantic's metaclass."""
    return BaseMessage in type(value).__mro__


def _blocks(items: list[Any]) -> Iterator[list[Any]]:
    """Cut a list as its length is written in base 8: 75 items are 64, 8 and 3. Appending changes only the last few."""
    size = _FAN_OUT
    while size * _FAN_OUT <= len(items):
        size *= _FAN_OUT
    start = 0
    while size > 1:
        while start + size <= len(items):
            yield items[start : start + size]
            start += size
        size //= _FAN_OUT
    if start < len(items):
        yield items[start:]

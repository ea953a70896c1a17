"""A value is msgpack, in which an extension's number says how to read what msgpack has no type for."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import ormsgpack
from ormsgpack import Ext

# Starts a content that is msgpack and not a message's JSON.
PACKED = b"\x01"
# Starts the one key of an interrupt's value if the ledger, and not the graph, knows what the run waits for.
LEDGER_PAUSE = "__runstead"


class Tag(IntEnum):
    CONTENT = 0  # the number of a content
    SPAN = 1  # the messages with the numbers from first to last
    JOINED = 2  # lists, end to end
    INSTANCE = 3  # a data class's name, the fields, and perhaps notes on how to restore it
    COLLECTION = 4  # the name of a collection other than list, and the items
    SEND = 5
    BIG_INTEGER = 6
    URL = 7
    STANDARD = 8  # a type's name, and what LangGraph's serialiser made of it: dates, decimals, paths, arrays and so on
    NUMPY_SCALAR = 9  # the name of its dtype, and its bytes
    CHUNK = 10  # only in a stream: the fields that a piece of a reply shares with the others, and its own


def dump(plain: Any) -> bytes:
    return ormsgpack.packb(plain, option=ormsgpack.OPT_REPLACE_SURROGATES)


def tagged(tag: Tag, plain: Any) -> Ext:
    return Ext(tag.value, dump(plain))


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


def is_ledger_pause(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and str(next(iter(value))).startswith(LEDGER_PAUSE)


def consecutive(numbers: Iterable[int]) -> list[list[int]]:
    """The first and last of each stretch of numbers that count up by one."""
    stretches: list[list[int]] = []
    for number in numbers:
        if stretches and stretches[-1][1] == number - 1:
            stretches[-1][1] = number
        else:
            stretches.append([number, number])
    return stretches

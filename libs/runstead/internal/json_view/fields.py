"""What reading, writing and the OpenAPI document need to know about a field."""

import functools
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from runstead.internal.enum_names import EnumNames


class Kind(Enum):
    TEXT = auto()
    JSON = auto()
    MONEY = auto()
    BOOLEAN = auto()
    INTEGER = auto()
    NUMBER = auto()
    WORD = auto()
    TIME = auto()
    OBJECT = auto()


INTEGER_RANGES = {
    FieldDescriptor.TYPE_INT32: range(-(2**31), 2**31),
    FieldDescriptor.TYPE_INT64: range(-(2**63), 2**63),
    FieldDescriptor.TYPE_UINT32: range(2**32),
    FieldDescriptor.TYPE_UINT64: range(2**64),
}
_KINDS = {
    **dict.fromkeys(INTEGER_RANGES, Kind.INTEGER),
    FieldDescriptor.TYPE_STRING: Kind.TEXT,
    FieldDescriptor.TYPE_BOOL: Kind.BOOLEAN,
    FieldDescriptor.TYPE_DOUBLE: Kind.NUMBER,
    FieldDescriptor.TYPE_ENUM: Kind.WORD,
    FieldDescriptor.TYPE_MESSAGE: Kind.OBJECT,
}


@dataclass(frozen=True, slots=True)
class Field:
    """`name` is the name in JSON. For a list or a map, `item` and `kind` describe one of its values."""

    name: str
    proto: Any
    item: Any
    kind: Kind
    is_list: bool
    is_map: bool

    @classmethod
    def of(cls, proto: Any) -> Self:
        is_map = bool(proto.message_type and proto.message_type.GetOptions().map_entry)
        item = proto.message_type.fields_by_name["value"] if is_map else proto
        kind = _KINDS[item.type]
        if kind is Kind.TEXT and proto.name.endswith("_json"):
            kind = Kind.JSON
        elif kind is Kind.TEXT and proto.name.endswith("_usd"):
            kind = Kind.MONEY
        elif kind is Kind.OBJECT and item.message_type.full_name == "google.protobuf.Timestamp":
            kind = Kind.TIME
        return cls(proto.name.removesuffix("_json"), proto, item, kind, proto.is_repeated and not is_map, is_map)

    @property
    def enum_names(self) -> EnumNames:
        return _enum_names(self.item.enum_type)

    @property
    def range(self) -> range:
        return INTEGER_RANGES[self.item.type]

    @property
    def choice(self) -> str | None:
        """The `oneof` that the field belongs to. A reply shows the member that is set under that name."""
        oneof = self.proto.containing_oneof
        return str(oneof.name) if oneof and len(oneof.fields) > 1 else None


_enum_names = functools.cache(EnumNames)


@functools.cache
def fields_of(message: Descriptor) -> dict[str, Field]:
    return {field.name: field for field in map(Field.of, message.fields)}

"""One row of the table of routes, and what follows from it and the protos."""

import importlib
import pkgutil
import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from google.protobuf import descriptor_pool

import runstead.v1
from runstead.internal.json_view import Field, Kind, fields_of
from runstead.internal.limits import max_request_bytes

for _module in pkgutil.iter_modules(runstead.v1.__path__):
    if _module.name.endswith("_pb2"):
        importlib.import_module(f"runstead.v1.{_module.name}")  # which adds its methods to protobuf's pool

_SHORT_NAMES = {"wait_seconds": "wait"}


class Style(StrEnum):
    JSON = "application/json"
    EVENTS = "text/event-stream"
    LINES = "application/jsonl"
    FILE = "*/*"


@dataclass(frozen=True)
class Route:
    """Where a request's fields come from, and which part of the reply is sent.

    The path fills the fields that it names. A POST or PUT takes the others from its body, except those in `query`;
    with `body`, that one field is the whole body. Other methods take them from the query, where the fields of a nested
    message stand for themselves.

    `reply` names the field that is sent instead of the whole reply; for a stream, the repeated field whose items are
    sent. A reply whose `created` is true has the status 201. A `repeatable` call does no harm if made twice.
    """

    method: str
    path: str
    rpc: str
    reply: str | None = None
    body: str | None = None
    query: tuple[str, ...] = ()
    status: int = 200
    style: Style = Style.JSON
    timeout_seconds: float = 30
    repeatable: bool = True

    @cached_property
    def descriptor(self) -> Any:
        return descriptor_pool.Default().FindMethodByName(f"runstead.v1.{self.rpc}")

    @cached_property
    def fields(self) -> dict[str, Field]:
        return fields_of(self.descriptor.input_type)

    @cached_property
    def path_fields(self) -> dict[str, Field]:
        return {name: self.fields[name] for name in re.findall(r"{(\w+)}", self.path)}

    @cached_property
    def body_fields(self) -> dict[str, Field]:
        if self.body:
            return fields_of(self.fields[self.body].item.message_type)
        if self.method not in ("POST", "PUT"):
            return {}
        return {name: field for name, field in self.fields.items() if name not in (*self.path_fields, *self.query)}

    @cached_property
    def query_fields(self) -> dict[str, tuple[str | None, Field]]:
        """Each parameter's field, after the name of the nested message that holds it, if any."""
        taken = {*self.path_fields, *([self.body] if self.body else self.body_fields)}
        found: dict[str, tuple[str | None, Field]] = {}
        for name, field in self.fields.items():
            if name in taken:
                continue
            if field.kind is Kind.OBJECT:
                found |= {inner.name: (name, inner) for inner in fields_of(field.item.message_type).values()}
            else:
                found[_SHORT_NAMES.get(name, name)] = None, field
        return found

    @cached_property
    def reply_field(self) -> Field | None:
        return Field.of(self.descriptor.output_type.fields_by_name[self.reply]) if self.reply else None

    @cached_property
    def max_body_bytes(self) -> int:
        return max_request_bytes(self.rpc)

    @cached_property
    def may_create(self) -> bool:
        return "created" in self.descriptor.output_type.fields_by_name

    @cached_property
    def takes_idempotency_key(self) -> bool:
        return "idempotency_key" in self.body_fields

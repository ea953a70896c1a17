"""Takes instances of data classes apart, and puts them together again without trusting what was stored.

A stored name never causes an import. It can stand only for a pydantic model, dataclass, enum or named tuple that the
worker has loaded anyway, and the fields are set directly: no `__init__`, `__post_init__` or validator sees them.
"""

import dataclasses
import functools
import sys
import typing
from collections.abc import Iterator
from enum import Enum
from typing import Any

from langgraph.pregel import Pregel
from pydantic import BaseModel

from runstead.worker.runtime.outcomes import Failed, Stop


def is_data_class(kind: object) -> bool:
    return isinstance(kind, type) and (
        issubclass(kind, BaseModel | Enum)
        or dataclasses.is_dataclass(kind)
        or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    )


def name_of(kind: type) -> str:
    if issubclass(kind, BaseModel):
        kind = kind.__pydantic_generic_metadata__["origin"] or kind
    return f"{kind.__module__}:{kind.__qualname__}"


def fields_of(instance: Any) -> dict[str, Any]:
    if isinstance(instance, BaseModel):
        values, fields = vars(instance), type(instance).__pydantic_fields__
        kept = {name: values[name] for name, field in fields.items() if name in values and not field.exclude}
        return kept | (instance.__pydantic_extra__ or {})
    if isinstance(instance, Enum):
        return {"value": instance.value}
    if isinstance(instance, tuple):
        return dict(instance._asdict())  # type: ignore[attr-defined]
    declared = {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
    return declared | {name: value for name, value in getattr(instance, "__dict__", {}).items() if name[:2] != "__"}


def rebuild(kind: Any, fields: dict[str, Any]) -> Any:
    """A field that the class has gained since gets its default."""
    if issubclass(kind, BaseModel):
        return kind.model_construct(**fields)
    if issubclass(kind, Enum):
        return kind(fields["value"])
    if issubclass(kind, tuple):
        return _rebuild_tuple(kind, fields)
    instance = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name not in fields and field.default_factory is not dataclasses.MISSING:
            fields[field.name] = field.default_factory()
        elif field.name not in fields and field.default is not dataclasses.MISSING:
            fields[field.name] = field.default
    for name, value in fields.items():
        if hasattr(instance, "__dict__") or hasattr(kind, name):
            object.__setattr__(instance, name, value)
    return instance


def _rebuild_tuple(kind: Any, fields: dict[str, Any]) -> Any:
    fields = kind._field_defaults | fields
    return kind._make(fields[name] for name in kind._fields)


class Classes:
    """Finds a class by its stored name. One that was defined inside a function is found if the graph declares it."""

    def __init__(self, graph: Pregel[Any, Any, Any, Any] | None = None) -> None:
        self._graph = graph

    def find(self, name: str) -> type:
        module, _, path = name.partition(":")
        found: Any = sys.modules.get(module)
        for part in path.split("."):
            found = getattr(found, "__dict__", {}).get(part)
        if not is_data_class(found):
            found = self._declared.get(name)
        if found is None:
            raise Stop(
                Failed(
                    "state_unreadable",
                    f"the thread's state holds a {name}, which is not a pydantic model, dataclass, enum or named tuple "
                    "that this worker has loaded; keep the class under that name, in a module that the graph imports",
                )
            )
        return typing.cast(type, found)

    @functools.cached_property
    def _declared(self) -> dict[str, type]:
        declared: dict[str, type] = {}
        seen: dict[int, object] = {}
        waiting = list(_schemas(self._graph)) if self._graph else []
        while waiting:
            if id(hint := waiting.pop()) in seen:
                continue
            seen[id(hint)] = hint
            waiting += typing.get_args(hint)
            if is_data_class(hint):
                declared[name_of(hint)] = hint
            if isinstance(hint, type):
                waiting += _field_types(hint)
        return declared


def _schemas(root: Pregel[Any, Any, Any, Any]) -> Iterator[Any]:
    for graph in [root, *(subgraph for _, subgraph in root.get_subgraphs(recurse=True))]:
        yield from getattr(getattr(graph, "builder", None), "schemas", ())
        yield from (getattr(channel, "ValueType", None) for channel in getattr(graph, "channels", {}).values())


def _field_types(kind: type) -> list[Any]:
    if issubclass(kind, BaseModel):
        return [field.annotation for field in kind.model_fields.values()]
    try:
        return list(typing.get_type_hints(kind).values())
    except (NameError, TypeError):
        return []

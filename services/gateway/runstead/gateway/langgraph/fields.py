"""Fields that many of the protocol's requests and replies have."""

import json
from collections.abc import Collection, Iterable
from datetime import UTC
from typing import Annotated, Any, TypeVar

import msgspec
from google.protobuf.timestamp_pb2 import Timestamp
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from runstead.internal.limits import invalid
from runstead.internal.refusals import Code, Refusal
from runstead.v1.graph_pb2 import CheckpointRef

Model = TypeVar("Model", bound=BaseModel)

Object = dict[str, Any]
Text = Annotated[str, BeforeValidator(lambda given: "" if given is None else given)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Offset = Annotated[int, Field(ge=0, lt=2**31)]


def _split(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return json.loads(given) if given.startswith("[") else given.split(",")


# For a list that may also come as one word, as words with commas between, or in a query as JSON.
SPLIT = BeforeValidator(_split)
Names = Annotated[list[str], SPLIT]


def _refuse(given: Any) -> None:
    if given:
        raise ValueError("Runstead does not support this option")


Unsupported = Annotated[None, BeforeValidator(_refuse)]


class Config(BaseModel, extra="allow"):
    """Of a run, a cron or an assistant. As in LangChain, a key that is none of these belongs to `configurable`."""

    configurable: Object | None = None
    metadata: Object | None = None
    tags: list[str] | None = None
    recursion_limit: Annotated[int, Field(ge=1)] | None = None
    max_concurrency: Annotated[int, Field(ge=1)] | None = None
    run_name: str | None = None
    run_id: Unsupported = None
    callbacks: Unsupported = None

    def given(self) -> Object:
        return self.model_dump(exclude_none=True)

    def options(self) -> Object:
        """What tells LangGraph how to run the graph."""
        return self.model_dump(exclude_none=True, include=Config.model_fields.keys() - {"configurable"})

    def values(self) -> Object:
        """What the graph itself reads."""
        others = {name: value for name, value in (self.model_extra or {}).items() if value is not None}
        return others | (self.configurable or {})


class Checkpoint(BaseModel):
    checkpoint_id: Text = ""
    checkpoint_ns: Text = ""
    checkpoint_map: dict[str, str] | None = None

    def reference(self) -> CheckpointRef | None:
        if not (self.checkpoint_id or self.checkpoint_ns):
            return None
        parents = {name: id_ for name, id_ in (self.checkpoint_map or {}).items() if name != self.checkpoint_ns}
        return CheckpointRef(checkpoint_id=self.checkpoint_id, namespace=self.checkpoint_ns, parents=parents)


def validated(model: type[Model], given: object, *place: str) -> Model:
    """For a part of a request that could not be checked on arrival."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, (*place, *problem["loc"])))[:200]
        raise invalid(f"{where}: {problem['msg'].removeprefix('Value error, ')}") from None


def as_handler_left(model: type[Model], value: object) -> Model:
    """For a request that an `Auth` handler may have changed. What is wrong with it now is not the caller's fault."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"][:1])) or model.__name__.lower()
        raise Refusal(Code.INTERNAL, f"the project's `Auth` handler left `{place}` invalid") from None


def raw(text: str) -> msgspec.Raw | None:
    """JSON text from the services, to be copied into a reply unparsed."""
    return msgspec.Raw(text) if text else None


def loaded(text: str) -> Object:
    found: Object = json.loads(text or "{}")
    return found


def time_of(moment: Timestamp) -> str:
    return moment.ToDatetime(UTC).isoformat()


def check_select(select: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in select if name not in known]:
        raise invalid(f"select: {unknown[0][:80]!r} is not one of {', '.join(known)}")


def selected(document: Object, select: Collection[str]) -> Object:
    return {name: value for name, value in document.items() if name in select} if select else document

"""Fields that many of the protocol's requests and replies have."""

import json
from collections.abc import Collection, Iterable
from datetime import UTC
from typing import Annotated, Any

import msgspec
from google.protobuf.timestamp_pb2 import Timestamp
from pydantic import BaseModel, BeforeValidator, Field

from runstead.internal.limits import invalid
from runstead.v1.graph_pb2 import CheckpointRef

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


class Checkpoint(BaseModel):
    checkpoint_id: Text = ""
    checkpoint_ns: Text = ""
    checkpoint_map: dict[str, str] | None = None

    def reference(self) -> CheckpointRef | None:
        if not (self.checkpoint_id or self.checkpoint_ns):
            return None
        parents = {name: id_ for name, id_ in (self.checkpoint_map or {}).items() if name != self.checkpoint_ns}
        return CheckpointRef(checkpoint_id=self.checkpoint_id, namespace=self.checkpoint_ns, parents=parents)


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

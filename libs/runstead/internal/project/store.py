"""The sections `store` and `auth`, which have the same form as in LangGraph's own project file."""

from typing import Annotated

from pydantic import Field

from runstead.internal.project.resources import GraphTarget
from runstead.internal.project.sections import Location, Section, Text

MAX_TTL_SECONDS = 100 * 366 * 86_400

Minutes = Annotated[float, Field(gt=0, le=MAX_TTL_SECONDS / 60)]


class StoreIndex(Section):
    """`embed` is `provider:model`, or the `file:variable` of a function or an `Embeddings`."""

    embed: Location
    dims: int = Field(ge=1, le=16_000)  # pgvector's limit
    fields: tuple[Text, ...] = ("$",)


class StoreTtl(Section):
    default_ttl: Minutes | None = None
    refresh_on_read: bool = True
    sweep_interval_minutes: Minutes = 5


class StoreSection(Section):
    index: StoreIndex | None = None
    ttl: StoreTtl = Field(default_factory=StoreTtl)


class AuthSection(Section):
    path: GraphTarget

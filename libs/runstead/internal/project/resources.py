"""What only the operator may define, because it names code, commands, addresses or environment variables."""

import contextlib
import json
import re
from typing import Annotated, Any, Final, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from runstead.internal.project.documents import Unquoted
from runstead.internal.project.sections import (
    Dollars,
    Location,
    Lowercase,
    Name,
    Names,
    Seconds,
    Section,
    Text,
)

Kind = Literal["models", "tools", "graphs", "mcp_servers"]
# Each kind of resource, and what a message calls one.
KINDS: Final[dict[Kind, str]] = {"models": "model", "tools": "tool", "graphs": "graph", "mcp_servers": "MCP server"}


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be a URL that starts with http:// or https://")
    return url


def _check_variable(name: str) -> str:
    # The value is not shown: the usual mistake is to paste the key itself.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("must be the name of an environment variable, such as OPENAI_API_KEY, and not its value")
    return name


def _check_spec(spec: str) -> str:
    if not re.fullmatch(r"\w[\w-]*:\S+", spec):
        raise ValueError(f"{spec!r} is not provider:name, such as openai:gpt-4.1-mini")
    return spec


def _check_graph(target: str) -> str:
    if not re.fullmatch(r".+:[^\W\d][\w.]*", target):
        raise ValueError(f"{target!r} is not file:variable or module:variable, such as ./agent.py:graph")
    return target


def _infer_types(value: Any) -> Any:
    """A provider's parameters have no schema here to say which are numbers."""
    if isinstance(value, dict):
        return {key: _infer_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_infer_types(item) for item in value]
    if isinstance(value, Unquoted):
        with contextlib.suppress(ValueError):
            return json.loads(value.lower(), parse_constant=lambda _: str(value))
        return str(value)
    return value


Url = Annotated[Text, AfterValidator(_check_url)]
GraphTarget = Annotated[Location, AfterValidator(_check_graph)]


class Price(Section):
    """Cached tokens cost as much as other input, unless they have a price of their own."""

    input_per_million: Dollars
    output_per_million: Dollars
    cached_input_per_million: Dollars | None = None
    cache_write_per_million: Dollars | None = None


class Model(Section):
    """`params` are further keyword arguments of the provider's chat model, such as `temperature`."""

    model: Annotated[Text, AfterValidator(_check_spec)]
    base_url: Url | None = None
    api_key_env: Annotated[str, AfterValidator(_check_variable)] | None = None
    price: Price | None = None
    idle_timeout_seconds: Seconds = 120
    params: Annotated[dict[str, Any], BeforeValidator(_infer_types)] = Field(default_factory=dict)


class McpServer(Section):
    """The values of `env` and `headers` may hold `${VARIABLE}`, which the worker fills in."""

    transport: Annotated[Literal["stdio", "streamable_http"], Lowercase]
    command: Text | None = None
    args: tuple[Text, ...] = ()
    env: dict[Text, Text] = Field(default_factory=dict)
    url: Url | None = None
    headers: dict[Text, Text] = Field(default_factory=dict)
    read_only: Names = ()
    timeout_seconds: Seconds = 60

    @model_validator(mode="before")
    @classmethod
    def _transport_can_be_inferred(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("transport") in (None, "http", "streamable-http"):
            remote = given.get("transport") or given.get("url")
            return {**given, "transport": "streamable_http" if remote else "stdio"}
        return given

    @model_validator(mode="after")
    def _keys_suit_the_transport(self) -> Self:
        local, remote = ("command", "args", "env"), ("url", "headers")
        own, foreign = (local, remote) if self.transport == "stdio" else (remote, local)
        if not getattr(self, own[0]):
            raise ValueError(f"the {self.transport} transport needs {own[0]!r}")
        for key in foreign:
            if getattr(self, key):
                raise ValueError(f"the {self.transport} transport takes no {key!r}")
        return self


class Access(Section):
    """The orgs that a resource is reserved for. One that is not listed is open to all."""

    models: dict[Name, tuple[Text, ...]] = Field(default_factory=dict)
    tools: dict[Name, tuple[Text, ...]] = Field(default_factory=dict)
    graphs: dict[Name, tuple[Text, ...]] = Field(default_factory=dict)
    mcp_servers: dict[Name, tuple[Text, ...]] = Field(default_factory=dict)

    def reserved(self, kind: Kind) -> dict[str, tuple[str, ...]]:
        orgs_by_name: dict[str, tuple[str, ...]] = getattr(self, kind)
        return orgs_by_name

    def allows(self, org_id: str, kind: Kind, name: str) -> bool:
        return org_id in self.reserved(kind).get(name, (org_id,))

"""Serves functions as routes, and describes them.

A function takes the request, and a parameter named `body` or `query` whose annotation is the model of that part. It
returns what is to be sent as JSON, a `Response`, or a `LongReply`.
"""

import asyncio
import contextlib
import inspect
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from pydantic import TypeAdapter, ValidationError
from starlette import routing
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Send

from runstead.gateway.binding import parse_body, read_body
from runstead.gateway.endpoints import JSON_HEADERS, CutShort, Resource, Stream
from runstead.gateway.langgraph.auth import Identity
from runstead.gateway.langgraph.request import Core, ProtocolRequest
from runstead.internal.limits import MAX_CREATION_BYTES, aside_if_large, invalid
from runstead.internal.refusals import Refusal

PREFIX = "/langgraph"

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])

_HEARTBEAT_SECONDS = 5
_HEARTBEATS = {"text/event-stream": ": heartbeat\n\n", "application/json": "\n"}


@dataclass(frozen=True)
class LongReply:
    """Its headers go out at once, so that a client which loses the connection knows where to come back."""

    pieces: AsyncGenerator[str, None]
    media_type: str
    headers: Mapping[str, str] = field(default_factory=dict)
    on_hang_up: Callable[[], Awaitable[object]] | None = None


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    is_public: bool

    @cached_property
    def models(self) -> dict[str, TypeAdapter[Any]]:
        parameters = inspect.signature(self.handler).parameters
        return {part: TypeAdapter(parameters[part].annotation) for part in ("body", "query") if part in parameters}


class Routes:
    """The operations of one module, in the order of their declaration."""

    def __init__(self) -> None:
        self._operations: list[Operation] = []

    def __iter__(self) -> Iterator[Operation]:
        return iter(self._operations)

    def __call__(self, method: str, path: str, *, is_public: bool = False) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self._operations.append(Operation(method, path, handler, is_public))
            return handler

        return register


def json_response(document: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(document), status, {**JSON_HEADERS, **(headers or {})}, "application/json")


def mount(operations: Sequence[Operation], core: Core) -> list[routing.Route]:
    by_path: dict[str, dict[str, _Endpoint]] = {}
    for operation in operations:
        by_path.setdefault(PREFIX + operation.path, {})[operation.method] = _Endpoint(operation, core)

    async def openapi(_: Request) -> Response:
        return json_response(_describe(operations))

    resources = [routing.Route(path, Resource(by_method)) for path, by_method in by_path.items()]
    return [*resources, routing.Route(f"{PREFIX}/openapi.json", openapi)]


@dataclass(frozen=True)
class _Endpoint:
    operation: Operation
    core: Core

    async def answer(self, http: Request, send: Send) -> None:
        operation, admission = self.operation, self.core.admission
        with admission.request, admission.room_for_body() as make_room:
            body = await read_body(http, admission.large_upload, MAX_CREATION_BYTES, make_room)
            path = http.scope["path"].removeprefix(PREFIX)
            identity = Identity(()) if operation.is_public else await self.core.identifier.identify(http, path, body)
            given = await aside_if_large(len(body), parse_body, body)
            parts = {"body": {} if given is None else given, "query": _query_of(http)}
            arguments = {part: _validate(model, parts[part], part) for part, model in operation.models.items()}
            reply = await operation.handler(ProtocolRequest(http, self.core, identity), **arguments)
        if isinstance(reply, LongReply):
            await self._send_long(reply, http, Stream(reply.media_type, send, reply.headers))
        else:
            await (reply if isinstance(reply, Response) else json_response(reply))(http.scope, http.receive, send)

    async def _send_long(self, reply: LongReply, http: Request, stream: Stream) -> None:
        admission = self.core.admission
        async with admission.long_request(http.receive), contextlib.aclosing(reply.pieces) as pieces:
            await stream.write("")
            beating = asyncio.create_task(stream.repeat(_HEARTBEATS[reply.media_type], _HEARTBEAT_SECONDS))
            try:
                async for piece in pieces:
                    await stream.write(piece)
            finally:
                beating.cancel()
            await stream.close()
            return
        if reply.on_hang_up and not admission.draining:
            with contextlib.suppress(Refusal):
                await reply.on_hang_up()
        raise CutShort


def _query_of(http: Request) -> dict[str, str]:
    """A parameter that is given several times becomes one with commas. An empty one counts as absent."""
    values = {name: ",".join(filter(None, http.query_params.getlist(name))) for name in http.query_params}
    return {name: value for name, value in values.items() if value}


def _validate(model: TypeAdapter[Any], given: Any, part: str) -> Any:
    """In an object, null counts as absent. A model that must tell the two apart reads `context["nulls"]`."""
    nulls = {name for name, value in given.items() if value is None} if isinstance(given, dict) else set()
    if nulls:
        given = {name: value for name, value in given.items() if name not in nulls}
    try:
        return model.validate_python(given, context={"nulls": nulls})
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))[:200] or f"the {part}"
        raise invalid(f"{place}: {problem['msg'].removeprefix('Value error, ')}") from None


def _describe(operations: Sequence[Operation]) -> dict[str, Any]:
    """An OpenAPI document of the requests. The replies are the ones that LangGraph's SDKs have types for."""
    inputs: list[Any] = [((one, part), "validation", model) for one in operations for part, model in one.models.items()]
    schemas, definitions = TypeAdapter.json_schemas(inputs, ref_template="#/components/schemas/{model}")
    components = definitions.get("$defs", {})
    paths: dict[str, dict[str, Any]] = {}
    for one in operations:
        names = re.findall(r"{(\w+)}", one.path)
        parameters = [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names]
        if query := schemas.get(((one, "query"), "validation")):
            fields = components[query["$ref"].rpartition("/")[2]]["properties"]
            parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
        described = {"parameters": parameters, "responses": {"default": {"description": "As LangGraph's server."}}}
        if body := schemas.get(((one, "body"), "validation")):
            described["requestBody"] = {"content": {"application/json": {"schema": body}}}
        paths.setdefault(PREFIX + one.path, {})[one.method.lower()] = described
    info = {"title": "Runstead's LangGraph protocol", "version": "1"}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": {"schemas": components}}

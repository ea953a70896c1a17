"""The OpenAPI document, made from the table of routes and the protos."""

import functools
import re
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from importlib import resources
from importlib.metadata import version
from typing import Any

from runstead.gateway import problems
from runstead.gateway.route import Route, Style
from runstead.internal.json_view import Field, Kind, fields_of

Json = dict[str, Any]

_TYPES: dict[Kind, Json] = {
    Kind.TEXT: {"type": "string"},
    Kind.JSON: {},
    Kind.BOOLEAN: {"type": "boolean"},
    Kind.NUMBER: {"type": "number"},
    Kind.TIME: {"type": "string", "format": "date-time"},
}
_PROBLEM = {
    "type": "object",
    "description": "A refusal, as in RFC 9457.",
    "required": ["type", "title", "status", "code", "detail"],
    "properties": {
        "type": {"type": "string"},
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "code": {"type": "string", "description": "Stable. More may be added."},
        "detail": {"type": "string", "description": "The cause, for a person."},
    },
}

# A line of a `.proto` file that declares something, with its name.
_DECLARATION = re.compile(r"(?:message|enum|service|rpc) (\w+)|.*?(\w+) = \d+\b.*;")


def describe(routes: Iterable[Route]) -> Json:
    schemas, paths = _Schemas(), dict[str, Json]()
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Runstead", "version": version("runstead")},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
                "ticket": {"type": "apiKey", "in": "query", "name": "ticket"},
            },
            "schemas": {**schemas.named, "Problem": _PROBLEM},
            "responses": {f"Refused{status}": _refusal(status) for status in _refusal_statuses()},
        },
    }


class _Schemas:
    """A reply has every field, null if need be. A request may leave fields out, and has no unknown ones."""

    def __init__(self) -> None:
        self.named: dict[str, Json] = {}

    def message(self, message: Any, *, request: bool) -> Json:
        name = message.name + ("Input" if request else "")
        if name not in self.named:
            self.named[name] = {}  # a message may contain itself
            self.named[name] = _described(self.object(fields_of(message), request=request), message)
        return {"$ref": f"#/components/schemas/{name}"}

    def object(self, fields: Mapping[str, Field], *, request: bool) -> Json:
        properties: Json = {}
        for name, field in fields.items():
            schema = self.field(field, request=request)
            if field.choice and not request:
                properties.setdefault(field.choice, {"anyOf": [{"type": "null"}]})["anyOf"].append(schema)
                continue
            nullable = not _is_required(field) if request else field.proto.has_presence or field.kind is Kind.WORD
            if nullable and schema:
                schema = {"anyOf": [schema, {"type": "null"}]}
            properties[name] = _described(schema, field.proto)
        if not request:
            return {"type": "object", "properties": properties, "required": list(properties)}
        required = [name for name, field in fields.items() if _is_required(field)]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}

    def field(self, field: Field, *, request: bool) -> Json:
        item = self.item(field, request=request)
        if field.is_map:
            return {"type": "object", "additionalProperties": item}
        return {"type": "array", "items": item} if field.is_list else item

    def item(self, field: Field, *, request: bool) -> Json:
        match field.kind:
            case Kind.OBJECT:
                return self.message(field.item.message_type, request=request)
            case Kind.WORD:
                enum = field.item.enum_type
                self.named[enum.name] = _described({"type": "string", "enum": field.enum_names.all}, enum)
                return {"$ref": f"#/components/schemas/{enum.name}"}
            case Kind.INTEGER:
                return {"type": "integer", "format": "int32" if field.range.stop == 2**31 else "int64"}
            case Kind.MONEY:
                return {"type": ["string", "number"] if request else "string", "format": "decimal"}
            case _:
                return _TYPES[field.kind]


def _operation(route: Route, schemas: _Schemas) -> Json:
    method = route.descriptor
    refusals = {str(status): {"$ref": f"#/components/responses/Refused{status}"} for status in _refusal_statuses()}
    operation = {
        "operationId": method.name,
        "tags": [method.containing_service.name],
        "parameters": _parameters(route, schemas),
        "responses": _successes(route, schemas) | refusals,
    }
    if route.body_fields:
        body = schemas.object(route.body_fields, request=True)
        operation["requestBody"] = {"required": bool(body["required"]), "content": {Style.JSON: {"schema": body}}}
    if route.style is Style.EVENTS:
        operation["security"] = [{"bearer": []}, {"ticket": []}]
    return _described(operation, method)


def _parameters(route: Route, schemas: _Schemas) -> list[Json]:
    def parameter(name: str, place: str, field: Field) -> Json:
        required = place == "path" or (place == "query" and _is_required(field))
        schema = schemas.field(field, request=True)
        return _described({"name": name, "in": place, "required": required, "schema": schema}, field.proto)

    found = [parameter(name, "path", field) for name, field in route.path_fields.items()]
    found += [parameter(name, "query", field) for name, (_, field) in route.query_fields.items()]
    if route.takes_idempotency_key:
        header = parameter("Idempotency-Key", "header", route.fields["idempotency_key"])
        found.append(header | {"description": "Bare or quoted. Required, unless the body has `idempotency_key`."})
    if route.style is Style.EVENTS:
        found.append(parameter("Last-Event-ID", "header", route.fields["after"]))
    return found


def _successes(route: Route, schemas: _Schemas) -> Json:
    if route.style is Style.FILE:
        return {"200": {"description": "The file, under its own media type.", "content": {route.style: {}}}}
    if route.reply_field:
        schema = schemas.item(route.reply_field, request=False)
    else:
        schema = schemas.message(route.descriptor.output_type, request=False)
    if route.style is Style.EVENTS:
        events = {"description": "Each frame's `data` is an `Event`.", "content": {route.style: {}}}
        return {"200": events, "204": {"description": "The run has ended, and no event follows."}}
    if route.style is Style.LINES:
        return {"200": {"description": "One JSON object a line.", "content": {route.style: {}}}}
    statuses = [200, 201] if route.may_create else [route.status]
    content = {route.style: {"schema": schema}}
    return {str(status): {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


def _refusal_statuses() -> list[int]:
    return sorted(set(problems.HTTP_STATUS_OF.values()))


def _refusal(status: int) -> Json:
    codes = [f"`{code}`" for code, its_status in problems.HTTP_STATUS_OF.items() if its_status == status]
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    response: Json = {"description": ", ".join(codes), "content": content}
    if status in (429, 503):
        response["headers"] = {"Retry-After": {"required": True, "schema": {"type": "integer"}}}
    return response


def _is_required(field: Field) -> bool:
    """The protos say so in a comment's first word. An idempotency key may come in a header instead."""
    return _comment_on(field.proto.full_name).startswith("Required") and field.name != "idempotency_key"


def _described(part: Json, descriptor: Any) -> Json:
    comment = _comment_on(descriptor.full_name)
    return {**part, "description": comment} if comment else part


def _comment_on(full_name: str) -> str:
    return _comments().get(full_name.removeprefix("runstead.v1."), "")


@functools.cache
def _comments() -> dict[str, str]:
    """Read from the `.proto` file, since the stubs' descriptors leave comments out.

    Relies on `buf format`'s layout, and on no message being declared inside another.
    """
    found, outer, above = {}, "", list[str]()
    for file in resources.files("runstead.v1").iterdir():
        for line in file.read_text("utf-8").splitlines() if file.name.endswith(".proto") else ():
            if line.lstrip().startswith("//"):
                above.append(line.lstrip()[3:])
                continue
            if declared := _DECLARATION.match(line.strip()):
                name, nested = declared[1] or declared[2], line.startswith(" ")
                outer = outer if nested else name
                found[f"{outer}.{name}" if nested else name] = "\n".join(above)
            above = []
    return found

"""From an HTTP request to the fields and the metadata of a gRPC call."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote_to_bytes

from starlette.requests import Request

from runstead.gateway.admission import Slots
from runstead.gateway.route import Route, Style
from runstead.internal.json_view import read_object, read_text, unknown
from runstead.internal.limits import MAX_BODY_BYTES, check_text, invalid, parse_json
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import Metadata

_BODY_SECONDS = 30
_SMALL_BODY_BYTES = 64 * 1024
# gRPC carries only printable ASCII in metadata, and 8 KiB of it in all.
_METADATA = {
    "authorization": re.compile(r"[ -~]{1,7000}"),
    "traceparent": re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}"),
    "tracestate": re.compile(r"[ -~]{1,512}"),
}
_QUOTED_KEY = re.compile(r'"((?:[^"\\]|\\["\\])*)"')


def metadata_of(route: Route, request: Request) -> Metadata:
    """The headers that are passed on. The service that is called verifies the token."""
    headers = request.headers
    passed = passed_headers(headers)
    if "authorization" not in passed:
        if headers.get("authorization"):
            raise Refusal(Code.UNAUTHENTICATED, "the Authorization header must be at most 7000 characters of ASCII")
        if route.style is not Style.EVENTS or not request.query_params.get("ticket"):
            raise Refusal(Code.UNAUTHENTICATED, "a bearer token is required")
    return tuple(passed.items())


def passed_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name, form in _METADATA.items() if form.fullmatch(headers.get(name, ""))}


def arguments_of(route: Route, request: Request, body: bytearray) -> dict[str, Any]:
    from_body = read_object(route.body_fields, _parse_object(body))
    arguments: dict[str, Any] = {route.fields[route.body].proto.name: from_body} if route.body else from_body
    for name, field in route.path_fields.items():
        text = _decode(name, unquote_to_bytes(request.path_params[name]))
        arguments[field.proto.name] = read_text(field, check_text(name, text), name)
    if query := request.scope["query_string"]:
        _add_query(route, query, arguments)
    if route.takes_idempotency_key:
        for header in filter(None, request.headers.getlist("idempotency-key")):
            key = _idempotency_key(header)
            if (arguments.get("idempotency_key") or key) != key:
                raise invalid("the request has two different idempotency keys")
            arguments["idempotency_key"] = key
    if route.style is Style.EVENTS and (seen := request.headers.get("last-event-id")):
        arguments["after"] = read_text(route.fields["after"], seen, "Last-Event-ID")
    return arguments


async def read_body(
    request: Request,
    large_upload: Slots,
    max_bytes: int = MAX_BODY_BYTES,
    make_room: Callable[[int], None] | None = None,
) -> bytearray:
    """Nobody has verified the caller yet, so the memory that such callers use together is bounded."""
    body = bytearray()
    _check_size(int(request.headers.get("content-length", 0)), max_bytes)
    try:
        async with asyncio.timeout(_BODY_SECONDS), contextlib.AsyncExitStack() as slots:
            async for chunk in request.stream():
                if len(body) <= _SMALL_BODY_BYTES < len(body) + len(chunk):
                    slots.enter_context(large_upload)
                body += chunk
                _check_size(len(body), max_bytes)
                if make_room:
                    make_room(len(body))
    except TimeoutError:
        raise invalid(f"the body did not arrive within {_BODY_SECONDS} seconds") from None
    return body


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise Refusal(Code.TOO_LARGE, f"the body is over {max_bytes} bytes")


def parse_body(body: bytearray) -> Any:
    text = _decode("the body", body, "utf-8-sig").strip() if body else ""
    return parse_json("the body", text) if text else {}


def _parse_object(body: bytearray) -> dict[str, Any]:
    document = parse_body(body)
    if not isinstance(document, dict):
        raise invalid("the body must be a JSON object")
    return document


def _add_query(route: Route, query: bytes, arguments: dict[str, Any]) -> None:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise invalid("the query is not valid UTF-8") from None
    for name, text in pairs:
        if name not in route.query_fields:
            raise unknown("parameter", name, route.query_fields)
        if not text:  # as a form sends a field that was left empty
            continue
        parent, field = route.query_fields[name]
        target = arguments.setdefault(parent, {}) if parent else arguments
        value = read_text(field, check_text(name, text, MAX_BODY_BYTES), name)
        if field.is_list:
            target.setdefault(field.proto.name, []).append(value)
        elif target.setdefault(field.proto.name, value) != value:
            raise invalid(f"{name} is given more than once")


def _idempotency_key(header: str) -> str:
    """The IETF draft quotes the key; most clients do not."""
    text = _decode("Idempotency-Key", header.encode("latin-1"))
    return re.sub(r"\\(.)", r"\1", quoted[1]) if (quoted := _QUOTED_KEY.fullmatch(text)) else text


def _decode(name: str, raw: bytes | bytearray, encoding: str = "utf-8") -> str:
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError:
        raise invalid(f"{name} is not valid UTF-8") from None

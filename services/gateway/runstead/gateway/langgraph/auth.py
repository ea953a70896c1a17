"""Who is calling, and what the project's `Auth` handlers let them do. run-api has a worker run the handlers."""

import json
import re
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import grpc
from pydantic import SecretStr
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import Request

from runstead.gateway.binding import passed_headers
from runstead.gateway.endpoints import call_again_if_dropped
from runstead.internal.containment import contains
from runstead.internal.identity.handlers import handler_for
from runstead.internal.limits import dump_json
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import Metadata, bearer
from runstead.internal.v1 import auth_pb2 as api
from runstead.internal.v1.auth_pb2_grpc import AuthServiceStub

_CALL_SECONDS = 30
# For this long after hearing that the project has no handlers, keys are taken for Runstead's tokens without asking.
_NO_AUTH_SECONDS = 5
_MAX_SHOWN_BODY_BYTES = 256 * 1024
# A handler's filter is checked against what these name, so it must not be able to change them.
_IDS = ("thread_id", "run_id", "assistant_id", "cron_id")
_SAFE_HEADER = re.compile(r"(?!content-|transfer-encoding:|connection:)[a-z0-9-]+:[ -~]*", re.IGNORECASE)


@dataclass(frozen=True)
class Identity:
    """The bearer of a Runstead token, for whom the services' own rules are all that holds."""

    # For the services, which verify it.
    metadata: Metadata

    def has_handler(self, resource: str, action: str) -> bool:
        return False

    async def authorize(self, resource: str, action: str, value: dict[str, Any]) -> list[str]:
        return []


@dataclass(frozen=True)
class _HandlersUser(Identity):
    user_json: str
    handled: Collection[str]
    ask: Callable[[api.AuthorizeRequest], Awaitable[api.AuthorizeResponse]]

    def has_handler(self, resource: str, action: str) -> bool:
        return handler_for(resource, action, self.handled) is not None

    async def authorize(self, resource: str, action: str, value: dict[str, Any]) -> list[str]:
        if not self.has_handler(resource, action):
            if resource == "store":
                raise Refusal(Code.FORBIDDEN, "the store holds all users' items, so it needs an `Auth.on` handler")
            return []
        value_json = to_json(value).decode()
        answer = await self.ask(
            api.AuthorizeRequest(user_json=self.user_json, resource=resource, action=action, value_json=value_json)
        )
        if answer.HasField("denial"):
            raise _denied(answer.denial)
        _adopt_changes(value, json.loads(value_json), json.loads(answer.value_json))
        return list(map(dump_json, _contained(json.loads(answer.filters_json or "{}"))))


class Identifier:
    """Without the gateway's `token`, it knows only Runstead's tokens."""

    def __init__(self, run_api: grpc.aio.Channel, token: SecretStr | None) -> None:
        self._stub = AuthServiceStub(run_api)
        self._credential = bearer(token) if token else ()
        self._no_auth_until = 0.0

    async def identify(self, request: Request, path: str, body: bytes | bytearray) -> Identity:
        """`path` is the request's, below the protocol's prefix."""
        headers = dict(request.headers)
        if key := headers.get("x-api-key"):
            headers.setdefault("authorization", f"Bearer {key}")
        if self._credential and time.monotonic() > self._no_auth_until:
            question = api.AuthenticateRequest(
                key=headers.get("authorization", "").rpartition(" ")[2],
                method=request.method,
                path=path,
                path_params=request.path_params,
                query=request.scope["query_string"],
                headers=[api.HttpHeader(name=name, value=value) for name, value in request.headers.raw],
                body=bytes(body) if len(body) <= _MAX_SHOWN_BODY_BYTES else b"",
            )
            if user := await self._authenticate(question, headers):
                return user
        if "authorization" not in (passed := passed_headers(headers)):
            raise Refusal(Code.UNAUTHENTICATED, "send a Runstead token as the API key")
        return Identity(tuple(passed.items()))

    async def _authenticate(self, question: api.AuthenticateRequest, headers: dict[str, str]) -> Identity | None:
        answer = await call_again_if_dropped(self._stub.Authenticate, question, self._credential, _CALL_SECONDS)
        if not answer.project_has_auth:
            self._no_auth_until = time.monotonic() + _NO_AUTH_SECONDS
        if answer.HasField("denial"):
            raise _denied(answer.denial)
        if not answer.HasField("user"):
            return None
        passed = passed_headers({**headers, "authorization": f"Bearer {answer.token}"})
        return _HandlersUser(tuple(passed.items()), answer.user.user_json, answer.user.handled, self._authorize)

    async def _authorize(self, question: api.AuthorizeRequest) -> api.AuthorizeResponse:
        return await call_again_if_dropped(self._stub.Authorize, question, self._credential, _CALL_SECONDS)


def meets(metadata: dict[str, Any], filters: list[str]) -> bool:
    """Whether metadata contains each of the filters that `authorize` returned, as PostgreSQL would find."""
    return all(contains(metadata, json.loads(text)) for text in filters)


def _contained(filters: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A handler's filter as objects that metadata must contain. What cannot be put so fails the request."""
    for name, condition in filters.items():
        for operator, operand in (
            condition if isinstance(condition, dict) and condition else {"$eq": condition}
        ).items():
            items = operand if operator == "$contains" and isinstance(operand, list) else [operand]
            is_known = operator in ("$eq", "$contains") and not name.startswith("$")
            if not is_known or any(isinstance(item, dict | list) for item in items):
                raise _handler_fault(f"filters on {name!r}, but only $eq and $contains of plain values are supported")
            yield {name: items if operator == "$contains" else operand}


def _adopt_changes(value: dict[str, Any], sent: dict[str, Any], returned: dict[str, Any]) -> None:
    if not isinstance(returned.get("metadata") or {}, dict):
        raise _handler_fault("set `metadata` to something that is not an object")
    for name, new in returned.items():
        if name in _IDS or (name in sent and new == sent[name]):
            continue
        if isinstance(old := value.get(name), dict) and isinstance(new, dict):
            old.clear()  # in place, as if the handler had run here
            old.update(new)
        else:
            value[name] = new


def _denied(denial: api.Denial) -> HTTPException:
    headers = {
        name.lower(): value for name, value in denial.headers.items() if _SAFE_HEADER.fullmatch(f"{name}:{value}")
    }
    return HTTPException(denial.status, json.loads(denial.detail_json), headers)


def _handler_fault(what: str) -> Refusal:
    return Refusal(Code.INTERNAL, f"the project's `Auth` handler {what}")

"""Calls the project's `Auth` handlers as LangGraph's own server does. Use it on the graph loop."""

import asyncio
import contextlib
import dataclasses
import inspect
import json
import uuid
from collections.abc import Callable, Mapping
from datetime import datetime
from http import HTTPStatus
from typing import Any

from langgraph_sdk import Auth
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from starlette.exceptions import HTTPException
from starlette.requests import Request

from runstead.internal.identity.handlers import handler_for
from runstead.internal.limits import dump_json, scrub
from runstead.internal.v1 import auth_pb2 as api
from runstead.worker.graphs.private.auth import authenticator_of, handlers_of, probe
from runstead.worker.graphs.users import AuthUser

_PARAMETERS = ("request", "body", "path", "method", "path_params", "query_params", "headers", "authorization")
_USER_FIELDS = ("identity", "display_name", "is_authenticated", "permissions")
_ERROR_STATUSES = {status for status in HTTPStatus if status >= 400}
_REFUSALS = (Auth.exceptions.HTTPException, HTTPException, AssertionError)

# What JSON turned into something else than the handlers' types promise.
_REVIVERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("thread_id", "run_id", "assistant_id", "cron_id"), uuid.UUID),
    **dict.fromkeys(("namespace", "suffix"), tuple),
    "ids": lambda ids: [uuid.UUID(one) for one in ids],
    "end_time": datetime.fromisoformat,
}


class AuthHandlers:
    def __init__(self, auth: object) -> None:
        if not isinstance(auth, Auth):
            raise TypeError(f"expected an Auth of langgraph_sdk, but got {type(auth).__name__}")
        probe()
        if (authenticator := authenticator_of(auth)) is None:
            raise ValueError("it has no @auth.authenticate handler")
        self._authenticator = authenticator
        self._handlers = handlers_of(auth)
        parameters = inspect.signature(authenticator).parameters.values()
        self._wanted = [one.name for one in parameters if one.name in _PARAMETERS]
        for one in parameters:
            is_required = one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
            if is_required and one.name not in _PARAMETERS:
                raise TypeError(f"@auth.authenticate cannot be given {one.name!r}, only {', '.join(_PARAMETERS)}")

    async def authenticate(self, asked: api.AuthenticateRequest) -> api.AuthenticateResponse:
        offered = _arguments(asked)
        try:
            user = await asyncio.to_thread(self._authenticator, **{name: offered[name] for name in self._wanted})
            user = await user if inspect.isawaitable(user) else user
        except _REFUSALS as refusal:
            return api.AuthenticateResponse(denial=_denial(refusal, 401))
        if user is None or user is False:
            return api.AuthenticateResponse(denial=_denial(HTTPException(401), 401))
        return api.AuthenticateResponse(user=api.AuthUser(user_json=_to_json(_fields(user)), handled=self._handlers))

    async def authorize(self, asked: api.AuthorizeRequest) -> api.AuthorizeResponse:
        if (name := handler_for(asked.resource, asked.action, self._handlers)) is None:
            raise LookupError(f"this worker has no handler for {asked.resource}.{asked.action}, but another has")
        user, value = AuthUser(asked.user_json), _revived(json.loads(asked.value_json))
        context = Auth.types.AuthContext(user.permissions, user, asked.resource, asked.action)  # type: ignore[arg-type]
        try:
            result = await self._handlers[name](ctx=context, value=value)
        except _REFUSALS as refusal:
            return api.AuthorizeResponse(denial=_denial(refusal, 403))
        if result is False:
            return api.AuthorizeResponse(denial=_denial(HTTPException(403), 403))
        if not (result is None or result is True or isinstance(result, Mapping)):
            raise TypeError(f"the handler for {name} returned a {type(result).__name__}, not a bool, None or a filter")
        filters = _to_json(dict(result)) if isinstance(result, Mapping) else ""
        return api.AuthorizeResponse(value_json=_to_json(value), filters_json=filters)


def _arguments(asked: api.AuthenticateRequest) -> dict[str, Any]:
    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": asked.body}

    headers = [(header.name, header.value) for header in asked.headers]
    scope = {"method": asked.method, "path": asked.path, "path_params": dict(asked.path_params)}
    request = Request({**scope, "type": "http", "headers": headers, "query_string": asked.query}, receive)
    body = None
    with contextlib.suppress(ValueError, RecursionError):
        body = json.loads(asked.body)
    return {
        **scope,
        "request": request,
        "body": body,
        "query_params": request.query_params,
        "headers": dict(headers),
        "authorization": request.headers.get("authorization"),
    }


def _fields(user: Any) -> dict[str, Any]:
    """A handler returns an identity, a mapping, or an object."""
    if isinstance(user, str):
        fields: dict[str, Any] = {"identity": user}
    elif isinstance(user, Mapping | BaseModel):
        fields = dict(user)
    else:
        own = [field.name for field in dataclasses.fields(user)] if dataclasses.is_dataclass(user) else ()
        names = [*_USER_FIELDS, *own, *getattr(user, "__dict__", ())]
        fields = {name: getattr(user, name) for name in names if not name.startswith("_") and hasattr(user, name)}
    identity, permissions = fields.get("identity"), fields.get("permissions") or []
    if not isinstance(identity, str | int | uuid.UUID) or identity == "":
        raise TypeError("@auth.authenticate must return a user with an `identity`")
    if isinstance(permissions, str) or not all(isinstance(one, str) for one in permissions):
        raise TypeError("a user's `permissions` must be a list of strings")
    defaults = {"is_authenticated": True, "display_name": str(identity)}
    return {**defaults, **fields, "identity": str(identity), "permissions": list(permissions)}


def _revived(value: dict[str, Any]) -> dict[str, Any]:
    for name, revive in _REVIVERS.items():
        if value.get(name) is not None:
            with contextlib.suppress(ValueError):  # such as a thread that the native API named
                value[name] = revive(value[name])
    return value


def _denial(refusal: Exception, default_status: int) -> api.Denial:
    status = getattr(refusal, "status_code", default_status)
    return api.Denial(
        status=status if status in _ERROR_STATUSES else default_status,
        detail_json=_to_json(getattr(refusal, "detail", None) or str(refusal) or HTTPException(default_status).detail),
        headers=getattr(refusal, "headers", None),
    )


def _to_json(value: Any) -> str:
    return scrub(dump_json(to_jsonable_python(value)))

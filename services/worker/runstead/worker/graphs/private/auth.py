"""`langgraph_sdk`'s `Auth` keeps the handlers that were registered with it in private attributes."""

from collections.abc import Callable
from typing import Any

from langgraph_sdk import Auth

Handler = Callable[..., Any]


def authenticator_of(auth: Auth) -> Handler | None:
    return auth._authenticate_handler


def handlers_of(auth: Auth) -> dict[str, Handler]:
    """By `resource.action`, either of which may be `*`."""
    registered = {("*", "*"): auth._global_handlers, **auth._handlers}
    return {f"{resource}.{action}": found[-1] for (resource, action), found in registered.items() if found}


def probe() -> None:
    """A handler that went unnoticed would leave its resource open, so a project with `auth` does not start then."""

    async def handler(ctx: Any, value: Any) -> Any: ...

    auth = Auth()
    auth.authenticate(handler)
    for register in (auth.on, auth.on.threads, auth.on.crons.read, auth.on.store.put, auth.on(actions="delete")):
        register(handler)
    expected = dict.fromkeys(("*.*", "threads.*", "crons.read", "store.put", "*.delete"), handler)
    if authenticator_of(auth) is not handler or handlers_of(auth) != expected:
        raise RuntimeError("this version of langgraph-sdk keeps its Auth handlers where Runstead does not find them")

"""What happens around every request. These are plain ASGI: they lie on the hot path and under every open stream."""

import asyncio
import contextlib
import functools
import time
from typing import Any

import structlog
from prometheus_client import Counter, Histogram
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runstead.gateway.endpoints import CutShort
from runstead.gateway.langgraph import PREFIX
from runstead.gateway.problems import problem
from runstead.internal.refusals import Code, Refusal

log = structlog.get_logger()

_CODES = {401: Code.UNAUTHENTICATED, 403: Code.FORBIDDEN, 404: Code.NOT_FOUND}

_REQUESTS = Counter("runstead_http_requests", "HTTP requests answered.", ["method", "route", "status"])
_SECONDS = Histogram("runstead_http_seconds", "How long it took until a reply began.", ["method", "route"])
METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_LINGER_SECONDS = 5


def answering(app: ASGIApp) -> ASGIApp:
    """Count each reply, and turn whatever is raised into a problem. No URL is logged: it may hold a ticket."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        began, replied = time.perf_counter(), False

        async def counting(message: Message) -> None:
            nonlocal replied
            if message["type"] == "http.response.start":
                replied = True
                method = scope["method"] if scope["method"] in METHODS else "other"
                requests, seconds = _meters(method, _template(scope), message["status"])
                requests.inc()
                seconds.observe(time.perf_counter() - began)
            await send(message)

        try:
            return await app(scope, receive, counting)
        except (ClientDisconnect, CutShort):
            return None
        except Refusal as refusal:
            # LangGraph's clients expect 422 for a request that does not fit.
            is_misfit = refusal.code is Code.INVALID_REQUEST and scope["path"].startswith(f"{PREFIX}/")
            response = problem(refusal, 422 if is_misfit else None)
        except HTTPException as error:
            code = _CODES.get(error.status_code, Code.INVALID_REQUEST)
            response = problem(Refusal(code, error.detail), error.status_code, error.headers)
        except Exception:  # a fault of ours is still answered in the form that clients expect
            log.exception("request failed", route=_template(scope))
            response = problem(Refusal(Code.INTERNAL, "an internal error; the gateway's log has the cause"))
        if not replied:  # otherwise the server drops the connection, and the client sees an incomplete reply
            await response(scope, receive, counting)
        return None

    return wrapped


def _template(scope: Scope) -> str:
    return getattr(scope.get("route"), "path", "unmatched")


@functools.cache
def _meters(method: str, route: str, status: int) -> tuple[Any, Any]:
    return _REQUESTS.labels(method, route, status), _SECONDS.labels(method, route)


def lingering(app: ASGIApp) -> ASGIApp:
    """Discard the rest of a refused body. A client that is cut off while it sends sees a reset, not the refusal."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        unread = True

        async def reading() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def sending(message: Message) -> None:
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LINGER_SECONDS):
                        while unread:
                            await reading()
                message = {"type": "http.response.body"}
            await send(message)

        await app(scope, reading, sending)

    return wrapped

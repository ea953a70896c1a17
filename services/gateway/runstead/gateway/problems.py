"""A refusal as an RFC 9457 problem."""

import json
from collections.abc import Mapping
from http import HTTPStatus

from grpc import StatusCode
from starlette.responses import Response

from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.status import STATUS_OF

MEDIA_TYPE = "application/problem+json"

_BY_GRPC_STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.FAILED_PRECONDITION: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.INTERNAL: 500,
    StatusCode.UNAVAILABLE: 503,
}
HTTP_STATUS_OF = {code: _BY_GRPC_STATUS[status] for code, status in STATUS_OF.items()} | {
    Code.TOO_LARGE: 413,
    Code.OVERLOADED: 503,
}


def problem(refusal: Refusal, status: int | None = None, headers: Mapping[str, str] | None = None) -> Response:
    status = status or HTTP_STATUS_OF[refusal.code]
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff", **(headers or {})}
    if status == 401:
        headers.setdefault("www-authenticate", 'Bearer realm="runstead"')
    if status in (429, 503) or refusal.retry_after_seconds:
        headers.setdefault("retry-after", str(refusal.retry_after_seconds or 1))
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": refusal.code,
        "detail": refusal.detail,
    }
    return Response(json.dumps(body), status, headers, MEDIA_TYPE)

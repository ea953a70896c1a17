"""Who is calling."""

from dataclasses import dataclass
from typing import Any

from starlette.requests import Request

from runstead.gateway.binding import passed_headers
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import Metadata


@dataclass(frozen=True)
class Identity:
    # For the services, which verify it.
    metadata: Metadata

    async def authorize(self, resource: str, action: str, value: dict[str, Any]) -> list[str]:
        """The services' own rules are all that holds for the bearer of a Runstead token."""
        return []


async def identify(request: Request) -> Identity:
    headers = dict(request.headers)
    if key := headers.get("x-api-key"):
        headers.setdefault("authorization", f"Bearer {key}")
    if "authorization" not in (passed := passed_headers(headers)):
        raise Refusal(Code.UNAUTHENTICATED, "send a Runstead token as the API key")
    return Identity(tuple(passed.items()))

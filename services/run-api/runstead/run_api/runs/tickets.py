"""A ticket lets its bearer follow one run's events. It may end up in a URL, so it allows nothing else."""

import time

import jwt
from pydantic import SecretStr

from runstead.internal.identity import Caller, Role
from runstead.internal.refusals import Code, Refusal
from runstead.v1.run_service_pb2 import CreateTicketResponse


class Tickets:
    def __init__(self, secret: SecretStr, lifetime_seconds: int) -> None:
        self._secret = secret.get_secret_value()
        self._lifetime_seconds = lifetime_seconds

    def issue(self, caller: Caller, run_id: str) -> CreateTicketResponse:
        """The caller's right to read the run has been checked."""
        expires_at = int(min(time.time() + self._lifetime_seconds, caller.expires_at))
        claims = {"aud": _audience(run_id), "exp": expires_at, "org": caller.org_id, "until": caller.expires_at}
        response = CreateTicketResponse(ticket=jwt.encode(claims, self._secret, "HS256"))
        response.expires_at.FromSeconds(expires_at)
        return response

    def redeem(self, ticket: str, run_id: str) -> Caller:
        """A stream that has been opened lasts as long as the token that the ticket was issued to."""
        try:
            claims = jwt.decode(ticket, self._secret, ["HS256"], audience=_audience(run_id))
        except jwt.ExpiredSignatureError:
            raise Refusal(Code.UNAUTHENTICATED, "the ticket has expired; get a new one") from None
        except jwt.PyJWTError:
            raise Refusal(Code.UNAUTHENTICATED, "the ticket is not valid for this run") from None
        return Caller(claims["org"], "", frozenset({Role.AUDITOR}), claims["until"])


def _audience(run_id: str) -> str:
    return f"events:{run_id.lower()}"

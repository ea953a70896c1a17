"""The users of a project's `Auth` handlers: which handler decides an action, and the tokens that stand for them."""

import json
import time
from collections.abc import Container

import jwt
from pydantic import SecretStr

from runstead.internal.identity.caller import PLATFORM, Caller, Role
from runstead.internal.limits import check_text, dump_json
from runstead.internal.refusals import Code, Refusal

# The permission that makes a handler's user an approver. A plain "approver" may mean anything in its project.
APPROVER_PERMISSION = "runstead:approver"

_PREFIX = "handled."
_AUDIENCE = "auth-handlers"
_MAX_USER_BYTES = 4096  # the token travels in gRPC's metadata, which takes 8 KiB
# A token serves one request, which may be a long stream. Those of one hour are alike, and so are verified once.
_HOURS = 12


def handler_for(resource: str, action: str, registered: Container[str]) -> str | None:
    """The most specific of the `registered` names, such as `threads.read`, `threads.*` or `*.*`."""
    names = (f"{resource}.{action}", f"{resource}.*", f"*.{action}", "*.*")
    return next((name for name in names if name in registered), None)


class HandlerTokens:
    """run-api issues these to the gateway and alone accepts them. A user who held one could get round the handlers."""

    def __init__(self, secret: SecretStr) -> None:
        self._secret = secret.get_secret_value()

    def issue(self, org_id: str, user_json: str) -> str:
        if (size := len(user_json.encode())) > _MAX_USER_BYTES:
            raise Refusal(Code.TOO_LARGE, f"the handler's user has {size} bytes; the limit is {_MAX_USER_BYTES}")
        user = json.loads(user_json)
        if check_text("the user's identity", user["identity"], required=True) == PLATFORM:
            raise Refusal(Code.UNAUTHENTICATED, f"the identity {PLATFORM!r} is reserved")
        claims = {"aud": _AUDIENCE, "exp": (int(time.time()) // 3600 + _HOURS) * 3600, "org": org_id, "user": user}
        return _PREFIX + jwt.api_jws.encode(dump_json(claims).encode(), self._secret, "HS256")

    def redeem(self, token: str) -> Caller | None:
        """`None` for a token of another kind."""
        if not token.startswith(_PREFIX):
            return None
        claims = jwt.decode(token.removeprefix(_PREFIX), self._secret, ["HS256"], audience=_AUDIENCE)
        user = claims["user"]
        roles = {Role.USER, Role.APPROVER} if APPROVER_PERMISSION in user["permissions"] else {Role.USER}
        return Caller(claims["org"], user["identity"], frozenset(roles), claims["exp"], dump_json(user))

"""Turns a bearer token into a caller."""

import time
from typing import Any, Self

import jwt
import structlog
from pydantic import Field, HttpUrl, model_validator

from runstead.internal.identity.caller import EVERY_ORG, Caller
from runstead.internal.identity.handlers import HandlerTokens
from runstead.internal.identity.jwks import SigningKeys
from runstead.internal.limits import check_text
from runstead.internal.process import Secret, Settings
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.server import Context, bearer_token

_REMEMBERED_TOKENS = 10_000
_REMEMBER_SECONDS = 10


class IdentitySettings(Settings):
    jwks_url: HttpUrl | None = Field(None, description="Where the identity provider publishes its keys.")
    jwt_secret: Secret | None = Field(None, description="The HS256 secret of tokens, instead of `JWKS_URL`.")
    jwt_issuer: str = Field(description="The `iss` that tokens must have.")
    jwt_audience: str = Field(description="The `aud` that tokens must have.")

    @model_validator(mode="after")
    def _one_source_of_keys(self) -> Self:
        if (self.jwks_url is None) == (self.jwt_secret is None):
            raise ValueError("set either RUNSTEAD_JWKS_URL or RUNSTEAD_JWT_SECRET")
        return self


class Verifier:
    def __init__(self, settings: IdentitySettings, handler_tokens: HandlerTokens | None = None) -> None:
        self._handler_tokens = handler_tokens
        self._settings = settings
        self._keys = SigningKeys(str(settings.jwks_url))
        self._verified: dict[str, tuple[Caller, float]] = {}

    async def caller(self, context: Context) -> Caller:
        token = bearer_token(context)
        caller, trusted_until = self._verified.get(token, (None, 0))
        if caller is None or time.time() >= trusted_until:
            caller = await self._verify(token)
            if len(self._verified) >= _REMEMBERED_TOKENS:
                self._verified.clear()
            self._verified[token] = caller, min(caller.expires_at, time.time() + _REMEMBER_SECONDS)
        structlog.contextvars.bind_contextvars(org_id=caller.org_id)
        return caller

    def recognises(self, token: str) -> bool:
        """Whether a token claims to be one of Runstead's. That says nothing about its being valid."""
        try:
            claims = jwt.decode(token, options={"verify_signature": False})
        except jwt.PyJWTError:
            return False
        audiences = claims["aud"] if isinstance(claims.get("aud"), list) else [claims.get("aud")]
        is_for_us = claims.get("iss") == self._settings.jwt_issuer and self._settings.jwt_audience in audiences
        return is_for_us and "org_id" in claims

    async def _verify(self, token: str) -> Caller:
        secret = self._settings.jwt_secret
        try:
            if self._handler_tokens and (caller := self._handler_tokens.redeem(token)):
                return caller
            key = secret.get_secret_value() if secret else await self._keys.find(token)
            claims = jwt.decode(
                token,
                key,
                # The key decides the algorithm. The token's own header never does.
                algorithms=["HS256" if isinstance(key, str) else key.algorithm_name],
                issuer=self._settings.jwt_issuer,
                audience=self._settings.jwt_audience,
                # A provider whose clock is a little ahead issues tokens "in the future".
                options={"require": ["exp", "org_id", "sub"], "verify_iat": False},
            )
            return _caller(claims)
        except jwt.PyJWTError as error:
            raise Refusal(Code.UNAUTHENTICATED, f"the token is not valid: {error}") from None


def _caller(claims: dict[str, Any]) -> Caller:
    org_id, subject, roles = claims["org_id"], claims["sub"], claims.get("roles", [])
    roles = roles.split() if isinstance(roles, str) else roles
    if not isinstance(roles, list) or not all(isinstance(name, str) for name in (org_id, subject, *roles)):
        raise jwt.InvalidTokenError("org_id and sub must be strings, and roles a list of strings")
    if org_id == EVERY_ORG:
        raise jwt.InvalidTokenError(f"the org_id {EVERY_ORG!r} is reserved")
    try:
        for claim, value in [("org_id", org_id), ("sub", subject), *(("a role", role) for role in roles)]:
            check_text(claim, value, required=True)
    except Refusal as refusal:
        raise jwt.InvalidTokenError(refusal.detail) from None
    return Caller(org_id, subject, frozenset(roles), float(claims["exp"]))

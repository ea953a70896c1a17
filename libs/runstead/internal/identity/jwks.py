"""An identity provider's public keys, followed as they rotate."""

import asyncio
import math
import time

import jwt
import structlog

from runstead.internal.refusals import Code, Refusal

log = structlog.get_logger()

_MAX_AGE_SECONDS = 300
# A flood of tokens with made-up key ids must not become a flood of requests to the provider. They wait instead.
_MIN_AGE_SECONDS = 1


class SigningKeys:
    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: dict[str | None, jwt.PyJWK] | None = None
        self._fetched_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def find(self, token: str) -> jwt.PyJWK:
        key_id = jwt.get_unverified_header(token).get("kid")
        known = key_id in (self._keys or {})
        if self._fetching is None and (not known or time.monotonic() - self._fetched_at > _MAX_AGE_SECONDS):
            self._fetching = asyncio.create_task(self._fetch())
        if self._fetching is not None and not known:
            await asyncio.shield(self._fetching)
        if self._keys is None:
            raise Refusal(Code.UNAVAILABLE, "the identity provider's keys cannot be fetched", retry_after_seconds=2)
        if key_id not in self._keys:
            raise jwt.InvalidTokenError("it is signed with a key that the identity provider does not publish")
        return self._keys[key_id]

    async def _fetch(self) -> None:
        """While the provider is down, the keys that it last published stay in use."""
        await asyncio.sleep(max(0, self._fetched_at + _MIN_AGE_SECONDS - time.monotonic()))
        client = jwt.PyJWKClient(self._url, cache_jwk_set=False, timeout=5)
        try:
            published = (await asyncio.to_thread(client.get_jwk_set)).keys
            self._keys = {key.key_id: key for key in published if key.key_type != "oct" and key.public_key_use != "enc"}
        except (jwt.PyJWTError, ValueError, OSError) as error:
            log.warning("cannot fetch the identity provider's keys", cause=str(error))
        finally:
            self._fetched_at = time.monotonic()
            self._fetching = None

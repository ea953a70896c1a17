"""What the manifest service says a request for an agent may contain."""

import time

import grpc
from pydantic import SecretStr

from runstead.internal.refusals import Refusal
from runstead.internal.rpc.channel import bearer, call
from runstead.internal.v1.lease_pb2 import AgentPin
from runstead.internal.v1.resolve_pb2 import AgentRef, DescribeAgentRequest
from runstead.internal.v1.resolve_pb2_grpc import ResolveServiceStub

_FRESH_SECONDS = 2
_REMEMBERED = 10_000


class Agents:
    """An answer is reused for a moment, and for as long as the service is down. The worker checks again anyway."""

    def __init__(self, channel: grpc.aio.Channel, token: SecretStr) -> None:
        self._stub = ResolveServiceStub(channel)
        self._metadata = bearer(token)
        self._known: dict[bytes, tuple[bool, float]] = {}

    async def is_declared(
        self, org_id: str, slug: str, model: str = "", pin: AgentPin | None = None, *, fresh: bool = False
    ) -> bool:
        """Refuses an agent, a version or a model that the org does not have."""
        request = DescribeAgentRequest(agent=AgentRef(org_id=org_id, slug=slug, pin=pin), model=model)
        key = request.SerializeToString()
        declared, asked_at = self._known.get(key, (None, 0))
        if declared is not None:
            if not fresh and time.monotonic() - asked_at < _FRESH_SECONDS:
                return declared
            self._known[key] = declared, time.monotonic()  # meanwhile, other callers use the old answer
        try:
            declared = (await call(self._stub.DescribeAgent, request, self._metadata, timeout_seconds=3)).declared
        except Refusal as refusal:
            if declared is None or not refusal.transient:
                self._known.pop(key, None)
                raise
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        self._known[key] = declared, time.monotonic()
        return declared

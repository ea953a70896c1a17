"""The project as it was last applied, according to the manifest service."""

import math
import time

import grpc
from pydantic import SecretStr

from runstead.internal.refusals import Refusal
from runstead.internal.rpc.channel import bearer, call
from runstead.internal.v1.apply_pb2 import ProjectSettings
from runstead.internal.v1.resolve_pb2 import GetProjectSettingsRequest, ListOrgAgentsRequest, OrgAgent
from runstead.internal.v1.resolve_pb2_grpc import ResolveServiceStub

_FRESH_SECONDS = 2
_CALL_SECONDS = 3


class AppliedProject:
    def __init__(self, manifest: grpc.aio.Channel, token: SecretStr) -> None:
        self._stub = ResolveServiceStub(manifest)
        self._metadata = bearer(token)
        self._settings: ProjectSettings | None = None
        self._asked_at = -math.inf

    async def settings(self) -> ProjectSettings:
        """An answer is reused for a moment, and for as long as the service is down."""
        if self._settings is None or time.monotonic() - self._asked_at > _FRESH_SECONDS:
            self._asked_at = time.monotonic()  # meanwhile, other callers use the old answer
            try:
                request = GetProjectSettingsRequest()
                reply = await call(self._stub.GetProjectSettings, request, self._metadata, _CALL_SECONDS)
                # A project that is still to be applied has no settings, and they should hold as soon as it is.
                if not reply.settings.ByteSize():
                    return reply.settings
                self._settings = reply.settings
            except Refusal:
                if self._settings is None:
                    raise
        return self._settings

    async def agents(self, org_id: str) -> list[OrgAgent]:
        """All that the org can run."""
        agents: list[OrgAgent] = []
        while True:
            request = ListOrgAgentsRequest(org_id=org_id, after=agents[-1].slug if agents else "")
            page = await call(self._stub.ListOrgAgents, request, self._metadata, _CALL_SECONDS)
            agents += page.agents
            if not page.more:
                return agents

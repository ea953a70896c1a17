"""The project as it was last applied, according to the manifest service."""

import grpc
from pydantic import SecretStr

from runstead.internal.refusals import Refusal
from runstead.internal.rpc.channel import bearer, call
from runstead.internal.v1.apply_pb2 import ProjectSettings
from runstead.internal.v1.resolve_pb2 import GetProjectSettingsRequest, ListOrgAgentsRequest, OrgAgent
from runstead.internal.v1.resolve_pb2_grpc import ResolveServiceStub

_CALL_SECONDS = 3


class AppliedProject:
    def __init__(self, manifest: grpc.aio.Channel, token: SecretStr) -> None:
        self._stub = ResolveServiceStub(manifest)
        self._metadata = bearer(token)
        self._settings: ProjectSettings | None = None

    async def settings(self) -> ProjectSettings:
        """An old answer serves only while the service is down: an item that missed a new index would stay out of it."""
        try:
            reply = await call(
                self._stub.GetProjectSettings, GetProjectSettingsRequest(), self._metadata, _CALL_SECONDS
            )
        except Refusal:
            if self._settings is None:
                raise
            return self._settings
        self._settings = reply.settings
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

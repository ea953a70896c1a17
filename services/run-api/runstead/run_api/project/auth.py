"""Lets the project's `Auth` handlers say who a caller is. They never choose the org: that is the operator's setting."""

from typing import Annotated

from pydantic import AfterValidator, Field

from runstead.internal.identity import EVERY_ORG, Verifier
from runstead.internal.identity.handlers import HandlerTokens
from runstead.internal.process import Secret, Settings
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import auth_pb2 as api
from runstead.internal.v1.auth_pb2_grpc import AuthServiceServicer
from runstead.internal.v1.query_pb2 import ProjectQuery
from runstead.run_api.project.applied import AppliedProject
from runstead.run_api.project.queries import ProjectQueries


def _one_org(org_id: str) -> str:
    if org_id == EVERY_ORG:
        raise ValueError("must name one org")
    return org_id


class AuthSettings(Settings):
    gateway_token: Secret | None = Field(None, description="The gateway's credential, for a project with `auth`.")
    auth_org: Annotated[str, Field(max_length=255), AfterValidator(_one_org)] | None = Field(
        None, description="The org of the users that the project's `Auth` handler accepts."
    )


class AuthService(AuthServiceServicer):
    def __init__(
        self,
        settings: AuthSettings,
        verifier: Verifier,
        tokens: HandlerTokens,
        project: AppliedProject,
        queries: ProjectQueries,
    ) -> None:
        self._settings = settings
        self._verifier = verifier
        self._tokens = tokens
        self._project = project
        self._queries = queries

    async def Authenticate(self, request: api.AuthenticateRequest, _: Context) -> api.AuthenticateResponse:
        """A Runstead token is never shown to the project's code, and needs no worker."""
        has_auth = (await self._project.settings()).has_auth
        if not has_auth or self._verifier.recognises(request.key):
            return api.AuthenticateResponse(project_has_auth=has_auth)
        query = ProjectQuery(org_id=self._org_id(), authenticate=request)
        answer = (await self._queries.ask(query, "checking this key")).authenticated
        if not answer.HasField("user"):
            return api.AuthenticateResponse(project_has_auth=True, denial=answer.denial)
        token = self._tokens.issue(query.org_id, answer.user.user_json)
        return api.AuthenticateResponse(project_has_auth=True, user=answer.user, token=token)

    async def Authorize(self, request: api.AuthorizeRequest, _: Context) -> api.AuthorizeResponse:
        query = ProjectQuery(org_id=self._org_id(), authorize=request)
        return (await self._queries.ask(query, "checking this request")).authorized

    def _org_id(self) -> str:
        if self._settings.auth_org is None:
            detail = "the project's `auth` is not in use, since RUNSTEAD_AUTH_ORG is not set; use a Runstead token"
            raise Refusal(Code.UNAUTHENTICATED, detail)
        return self._settings.auth_org

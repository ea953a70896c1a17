import uuid
from collections.abc import Awaitable, Callable
from typing import TypeVar

from runstead.internal.assistants import default_assistant_id
from runstead.internal.identity import Caller, Role, Verifier
from runstead.internal.limits import check_text, invalid
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.server import Context
from runstead.internal.v1.query_pb2 import DescribeGraph, ProjectQuery
from runstead.run_api.assistants import read
from runstead.run_api.assistants.write import Editor, no_such_assistant
from runstead.run_api.ledger import Ledger
from runstead.run_api.ledger.ids import parse_id
from runstead.run_api.project.applied import AppliedProject
from runstead.run_api.project.queries import ProjectQueries
from runstead.v1 import assistant_service_pb2 as api
from runstead.v1.assistant_service_pb2_grpc import AssistantServiceServicer

Result = TypeVar("Result")

_SEARCH_SECONDS = 5
_READERS = (Role.USER, Role.APPROVER, Role.AUDITOR, Role.ADMIN)


class AssistantService(AssistantServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier, project: AppliedProject, queries: ProjectQueries) -> None:
        self._ledger = ledger
        self._verifier = verifier
        self._project = project
        self._queries = queries

    async def CreateAssistant(
        self, request: api.CreateAssistantRequest, context: Context
    ) -> api.CreateAssistantResponse:
        caller = await self._verifier.caller(context)
        caller.require("creating an assistant", Role.USER, Role.ADMIN)
        try:
            assistant_id = str(uuid.UUID(request.assistant_id) if request.assistant_id else uuid.uuid4())
        except ValueError:
            raise invalid("assistant_id must be a UUID") from None
        await self._require_agent(caller, request.agent)
        if default := await self._default(caller, assistant_id):
            return api.CreateAssistantResponse(assistant=default)
        return await self._ledger.change(
            caller.org_id, lambda change: Editor(change, caller, assistant_id).create(request)
        )

    async def GetAssistant(self, request: api.GetAssistantRequest, context: Context) -> api.GetAssistantResponse:
        return api.GetAssistantResponse(assistant=await self._get(await self._reader(context), request.assistant_id))

    async def SearchAssistants(
        self, request: api.SearchAssistantsRequest, context: Context
    ) -> api.SearchAssistantsResponse:
        org_id = (await self._reader(context)).org_id
        agents = await self._project.agents(org_id)
        async with self._ledger.database.transaction(org_id, query_seconds=_SEARCH_SECONDS) as transaction:
            return await read.search_assistants(transaction, org_id, agents, request)

    async def UpdateAssistant(
        self, request: api.UpdateAssistantRequest, context: Context
    ) -> api.UpdateAssistantResponse:
        caller = await self._reader(context)
        if request.HasField("agent"):
            await self._require_agent(caller, request.agent)
        assistant = await self._edit(caller, request.assistant_id, lambda editor: editor.update(request))
        return api.UpdateAssistantResponse(assistant=assistant)

    async def SearchAssistantVersions(
        self, request: api.SearchAssistantVersionsRequest, context: Context
    ) -> api.SearchAssistantVersionsResponse:
        caller = await self._reader(context)
        assistant = await self._get(caller, request.assistant_id)
        if not assistant.HasField("created_by"):
            return api.SearchAssistantVersionsResponse(versions=read.default_versions(assistant, request))
        async with self._ledger.database.transaction(caller.org_id, query_seconds=_SEARCH_SECONDS) as transaction:
            versions = await read.search_versions(transaction, caller.org_id, assistant.assistant_id, request)
        return api.SearchAssistantVersionsResponse(versions=versions)

    async def SetAssistantVersion(
        self, request: api.SetAssistantVersionRequest, context: Context
    ) -> api.SetAssistantVersionResponse:
        caller = await self._reader(context)
        assistant = await self._edit(caller, request.assistant_id, lambda editor: editor.set_version(request.version))
        return api.SetAssistantVersionResponse(assistant=assistant)

    async def DeleteAssistant(
        self, request: api.DeleteAssistantRequest, context: Context
    ) -> api.DeleteAssistantResponse:
        await self._edit(await self._reader(context), request.assistant_id, Editor.delete)
        return api.DeleteAssistantResponse()

    async def DescribeAssistant(
        self, request: api.DescribeAssistantRequest, context: Context
    ) -> api.DescribeAssistantResponse:
        caller = await self._reader(context)
        if request.depth < 0:
            raise invalid("depth must not be negative")
        assistant = await self._get(caller, request.assistant_id)
        question = DescribeGraph(assistant=assistant, request=request, user_json=caller.auth_user_json)
        query = ProjectQuery(org_id=caller.org_id, describe_graph=question)
        answer = await self._queries.ask(query, "describing a graph")
        return api.DescribeAssistantResponse(agent=assistant.agent, graph_json=answer.graph_json)

    async def _reader(self, context: Context) -> Caller:
        caller = await self._verifier.caller(context)
        caller.require("using assistants", *_READERS)
        return caller

    async def _get(self, caller: Caller, given_id: str) -> api.Assistant:
        assistant_id = parse_id("assistant_id", given_id, Code.ASSISTANT_NOT_FOUND)
        async with self._ledger.database.transaction(caller.org_id) as transaction:
            stored = await read.read_assistant(transaction, caller.org_id, assistant_id)
        if (assistant := stored or await self._default(caller, assistant_id)) is None:
            raise no_such_assistant()
        return assistant

    async def _edit(self, caller: Caller, given_id: str, edit: Callable[[Editor], Awaitable[Result]]) -> Result:
        assistant = await self._get(caller, given_id)
        if not assistant.HasField("created_by"):
            raise Refusal(Code.FORBIDDEN, "an agent's default assistant cannot be changed or deleted; create another")
        return await self._ledger.change(
            caller.org_id, lambda change: edit(Editor(change, caller, assistant.assistant_id))
        )

    async def _default(self, caller: Caller, assistant_id: str) -> api.Assistant | None:
        for agent in await self._project.agents(caller.org_id):
            if default_assistant_id(agent.slug) == assistant_id:
                return read.default_assistant(agent)
        return None

    async def _require_agent(self, caller: Caller, slug: str) -> None:
        check_text("agent", slug, required=True)
        if all(agent.slug != slug for agent in await self._project.agents(caller.org_id)):
            raise Refusal(Code.AGENT_NOT_FOUND, f"there is no agent {slug!r} that this org can run")

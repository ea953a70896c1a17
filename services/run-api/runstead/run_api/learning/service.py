import contextlib
from collections.abc import AsyncIterator

from runstead.internal.identity import Role, Verifier
from runstead.internal.rpc.server import Context
from runstead.run_api.learning.export import Export
from runstead.run_api.learning.feedback import give_feedback, list_feedback, list_scores
from runstead.run_api.learning.replay import create_replay
from runstead.run_api.ledger import Ledger
from runstead.run_api.runs.access import key_for
from runstead.run_api.runs.agents import Agents
from runstead.run_api.runs.read import Reader
from runstead.v1 import learning_service_pb2 as api
from runstead.v1.learning_service_pb2_grpc import ExportServiceServicer, FeedbackServiceServicer, ReplayServiceServicer


class FeedbackService(FeedbackServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier) -> None:
        self._ledger = ledger
        self._verifier = verifier
        self._reader = Reader(ledger)

    async def CreateFeedback(self, request: api.CreateFeedbackRequest, context: Context) -> api.CreateFeedbackResponse:
        caller = await self._verifier.caller(context)
        key = key_for(caller, request.run_id)
        feedback = await self._ledger.change(key.org_id, lambda change: give_feedback(change, caller, key, request))
        return api.CreateFeedbackResponse(feedback=feedback)

    async def ListFeedback(self, request: api.ListFeedbackRequest, context: Context) -> api.ListFeedbackResponse:
        caller = await self._verifier.caller(context)
        key = key_for(caller, request.run_id)
        await self._reader.get(caller, key)  # refuses a run hidden from the caller
        return await list_feedback(self._ledger.database, key, request.page_token)

    async def ListScores(self, request: api.ListScoresRequest, context: Context) -> api.ListScoresResponse:
        caller = await self._verifier.caller(context)
        caller.require("reading scores", Role.AUDITOR, Role.ADMIN)
        return api.ListScoresResponse(scores=await list_scores(self._ledger.database, caller.org_id, request))


class ExportService(ExportServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier) -> None:
        self._ledger = ledger
        self._verifier = verifier

    async def ExportRuns(
        self, request: api.ExportRunsRequest, context: Context
    ) -> AsyncIterator[api.ExportRunsResponse]:
        caller = await self._verifier.caller(context)
        caller.require("exporting runs", Role.AUDITOR, Role.ADMIN)
        async with contextlib.aclosing(Export(self._ledger, caller, request).pages()) as pages:
            async for lines in pages:
                yield api.ExportRunsResponse(lines_json=lines)


class ReplayService(ReplayServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier, agents: Agents) -> None:
        self._ledger = ledger
        self._verifier = verifier
        self._agents = agents
        self._reader = Reader(ledger)

    async def ReplayRun(self, request: api.ReplayRunRequest, context: Context) -> api.ReplayRunResponse:
        caller = await self._verifier.caller(context)
        original = await self._reader.get(caller, key_for(caller, request.run_id))
        caller.require("replaying a run", Role.ADMIN)
        key, created = await create_replay(self._ledger, self._agents, caller, original, request)
        return api.ReplayRunResponse(run=created or await self._reader.get(caller, key), created=created is not None)

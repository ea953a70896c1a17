import contextlib
from collections.abc import AsyncIterator

import structlog

from runstead.internal.identity import Caller, Role, Verifier
from runstead.internal.limits import check_text
from runstead.internal.rpc.server import Context, header
from runstead.internal.tracing import TRACEPARENT
from runstead.run_api.attachments.download import find_attachment, in_pieces
from runstead.run_api.ledger import Ledger, RunKey
from runstead.run_api.runs.access import key_for
from runstead.run_api.runs.agents import Agents
from runstead.run_api.runs.create import Creator
from runstead.run_api.runs.diff import diff_manifests
from runstead.run_api.runs.listing import list_runs
from runstead.run_api.runs.read import Reader
from runstead.run_api.runs.requests import check_request
from runstead.run_api.runs.steer import cancel_run, resume_run
from runstead.run_api.runs.tickets import Tickets
from runstead.run_api.runs.watch import Streams
from runstead.run_api.trace.pages import read_trace
from runstead.run_api.waits.pending import list_pending
from runstead.v1 import run_service_pb2 as api
from runstead.v1.run_service_pb2_grpc import RunServiceServicer


class RunService(RunServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier, agents: Agents, streams: Streams, tickets: Tickets) -> None:
        self._ledger = ledger
        self._verifier = verifier
        self._agents = agents
        self._streams = streams
        self._tickets = tickets
        self._creator = Creator(ledger)
        self._reader = Reader(ledger)

    async def CreateRun(self, request: api.CreateRunRequest, context: Context) -> api.CreateRunResponse:
        caller = await self._verifier.caller(context)
        new = await check_request(self._agents, caller, request, TRACEPARENT.get() or header(context, "traceparent"))
        key, created = await self._creator.create(new)
        return api.CreateRunResponse(run=created or await self._reader.get(caller, key), created=created is not None)

    async def GetRun(self, request: api.GetRunRequest, context: Context) -> api.GetRunResponse:
        caller, key = await self._identify(request.run_id, context)
        return api.GetRunResponse(run=await self._reader.wait(caller, key, request.wait_seconds))

    async def ListRuns(self, request: api.ListRunsRequest, context: Context) -> api.ListRunsResponse:
        return await list_runs(self._ledger.database, await self._verifier.caller(context), request)

    async def WatchRun(self, request: api.WatchRunRequest, context: Context) -> AsyncIterator[api.WatchRunResponse]:
        ticket = request.ticket
        caller = self._tickets.redeem(ticket, request.run_id) if ticket else await self._verifier.caller(context)
        async with contextlib.aclosing(
            self._streams.watch(caller, key_for(caller, request.run_id), request.after)
        ) as pages:
            async for page in pages:
                yield page

    async def CancelRun(self, request: api.CancelRunRequest, context: Context) -> api.CancelRunResponse:
        caller, key = await self._identify(request.run_id, context)
        await self._ledger.change(
            key.org_id, lambda change: cancel_run(change, caller, key, roll_back=request.roll_back)
        )
        return api.CancelRunResponse(run=await self._reader.get(caller, key))

    async def ListPending(self, request: api.ListPendingRequest, context: Context) -> api.ListPendingResponse:
        caller, key = await self._identify(request.run_id, context)
        run = await self._reader.get(caller, key)
        page = await list_pending(self._ledger.database, key, request)
        page.pending_total = run.pending_total
        return page if run.pending else api.ListPendingResponse()  # a run shows its questions once it is at rest

    async def ResumeRun(self, request: api.ResumeRunRequest, context: Context) -> api.ResumeRunResponse:
        caller, key = await self._identify(request.run_id, context)
        await self._ledger.change(key.org_id, lambda change: resume_run(change, caller, key, request))
        return api.ResumeRunResponse(run=await self._reader.get(caller, key))

    async def GetTrace(self, request: api.GetTraceRequest, context: Context) -> api.GetTraceResponse:
        caller, key = await self._identify(request.run_id, context)
        run = await self._reader.get(caller, key)
        caller.require("reading a trace", Role.AUDITOR, Role.ADMIN)
        return await read_trace(self._ledger.database, run, request, with_tracebacks=caller.has(Role.ADMIN))

    async def GetAttachment(
        self, request: api.GetAttachmentRequest, context: Context
    ) -> AsyncIterator[api.GetAttachmentResponse]:
        caller, key = await self._identify(request.run_id, context)
        await self._reader.get(caller, key)  # refuses a run hidden from the caller
        for piece in in_pieces(await find_attachment(self._ledger.database, key, request.attachment_id)):
            yield piece

    async def CreateTicket(self, request: api.CreateTicketRequest, context: Context) -> api.CreateTicketResponse:
        caller, key = await self._identify(request.run_id, context)
        return self._tickets.issue(caller, (await self._reader.get(caller, key)).run_id)

    async def DiffManifests(self, request: api.DiffManifestsRequest, context: Context) -> api.DiffManifestsResponse:
        caller, key = await self._identify(request.run_id, context)
        other = key_for(caller, check_text("against", request.against, required=True))
        changes = diff_manifests(await self._reader.get(caller, other), await self._reader.get(caller, key))
        return api.DiffManifestsResponse(changes=changes)

    async def _identify(self, run_id: str, context: Context) -> tuple[Caller, RunKey]:
        caller = await self._verifier.caller(context)
        key = key_for(caller, run_id)
        structlog.contextvars.bind_contextvars(run_id=key.run_id)
        return caller, key

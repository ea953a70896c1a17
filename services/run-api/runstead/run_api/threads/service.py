import uuid

from runstead.internal.identity import Caller, Role, Verifier
from runstead.internal.limits import check_text, invalid
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.server import Context
from runstead.run_api.ledger import Change, Ledger
from runstead.run_api.ledger.ids import parse_id
from runstead.run_api.retention.erasure import erase_thread
from runstead.run_api.runs.access import key_for, lock_readable, require_owner
from runstead.run_api.runs.agents import Agents
from runstead.run_api.runs.create import Creator
from runstead.run_api.runs.read import Reader
from runstead.run_api.runs.requests import check_request, check_steering
from runstead.run_api.segments.plans import check_plan
from runstead.run_api.segments.rows import hide_segment
from runstead.run_api.threads import changes
from runstead.run_api.threads.history import list_states, read_state
from runstead.run_api.threads.search import SEARCH_SECONDS, find_thread, search_threads, show_thread
from runstead.run_api.threads.segments import find_segment, list_segments, show_segment, start_segment
from runstead.v1 import run_pb2, run_service_pb2, segment_service_pb2
from runstead.v1 import thread_service_pb2 as api
from runstead.v1.graph_pb2 import CheckpointRef, GraphOptions
from runstead.v1.segment_service_pb2_grpc import SegmentServiceServicer
from runstead.v1.thread_service_pb2_grpc import ThreadServiceServicer

_UPDATE_SECONDS = 60


class ThreadService(ThreadServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier, agents: Agents) -> None:
        self._ledger = ledger
        self._database = ledger.database
        self._verifier = verifier
        self._agents = agents
        self._creator = Creator(ledger)
        self._reader = Reader(ledger)

    async def CreateThread(self, request: api.CreateThreadRequest, context: Context) -> api.CreateThreadResponse:
        caller, thread_id = await self._verifier.caller(context), request.thread_id or str(uuid.uuid4())
        created = await self._ledger.change(
            caller.org_id, lambda change: changes.create(change, caller, thread_id, request)
        )
        return api.CreateThreadResponse(thread=await self._read(caller, thread_id), created=created)

    async def GetThread(self, request: api.GetThreadRequest, context: Context) -> api.GetThreadResponse:
        caller = await self._verifier.caller(context)
        return api.GetThreadResponse(thread=await self._read(caller, request.thread_id, with_state=request.with_state))

    async def SearchThreads(self, request: api.SearchThreadsRequest, context: Context) -> api.SearchThreadsResponse:
        caller = await self._verifier.caller(context)
        async with self._database.transaction(caller.org_id, query_seconds=SEARCH_SECONDS) as transaction:
            return await search_threads(transaction, caller, request)

    async def UpdateThread(self, request: api.UpdateThreadRequest, context: Context) -> api.UpdateThreadResponse:
        caller = await self._verifier.caller(context)
        await self._ledger.change(caller.org_id, lambda change: changes.update(change, caller, request))
        return api.UpdateThreadResponse(thread=await self._read(caller, request.thread_id))

    async def CopyThread(self, request: api.CopyThreadRequest, context: Context) -> api.CopyThreadResponse:
        caller = await self._verifier.caller(context)
        copy = await self._ledger.change(caller.org_id, lambda change: changes.copy(change, caller, request.thread_id))
        return api.CopyThreadResponse(thread=await self._read(caller, copy))

    async def DeleteThread(self, request: api.DeleteThreadRequest, context: Context) -> api.DeleteThreadResponse:
        caller = await self._verifier.caller(context)
        await self._ledger.change(caller.org_id, lambda change: changes.delete(change, caller, request.thread_id))
        return api.DeleteThreadResponse()

    async def EraseThread(self, request: api.EraseThreadRequest, context: Context) -> api.EraseThreadResponse:
        caller = await self._verifier.caller(context)
        caller.require("erasing a thread", Role.ADMIN)
        thread_id = check_text("thread_id", request.thread_id, required=True)
        erased = await self._ledger.change(caller.org_id, lambda change: erase_thread(change, caller, thread_id))
        return api.EraseThreadResponse(erased_runs=erased)

    async def GetState(self, request: api.GetStateRequest, context: Context) -> api.GetStateResponse:
        caller = await self._verifier.caller(context)
        async with self._database.transaction(caller.org_id) as transaction:
            return await read_state(transaction, caller, request)

    async def ListStates(self, request: api.ListStatesRequest, context: Context) -> api.ListStatesResponse:
        caller = await self._verifier.caller(context)
        async with self._database.transaction(caller.org_id) as transaction:
            return await list_states(transaction, caller, request)

    async def UpdateState(self, request: api.UpdateStateRequest, context: Context) -> api.UpdateStateResponse:
        caller = await self._verifier.caller(context)
        if not request.supersteps:
            raise invalid("supersteps is required")
        if not (agent := (await self._read(caller, request.thread_id)).agent):
            raise invalid("the thread has no agent yet: run one on it, or name one when creating it")
        creation = run_service_pb2.CreateRunRequest(
            idempotency_key=request.idempotency_key,
            agent=agent,
            thread_id=request.thread_id,
            if_thread_busy=run_service_pb2.IF_THREAD_BUSY_REFUSE,
            graph=GraphOptions(checkpoint=request.checkpoint, abandons_pause=True),
        )
        new = await check_request(self._agents, caller, creation, "", request.supersteps)
        key, _ = await self._creator.create(new)
        run = await self._reader.wait(caller, key, _UPDATE_SECONDS)
        if run.status == run_pb2.RUN_STATUS_FAILED:
            raise invalid(run.error.message)
        if run.status != run_pb2.RUN_STATUS_SUCCEEDED:
            raise Refusal(Code.UNAVAILABLE, f"no worker has applied the update yet; its run is {key.run_id}")
        reading = api.GetStateRequest(
            thread_id=run.thread_id, namespace=request.checkpoint.namespace, run_id=run.run_id
        )
        saved: CheckpointRef = (await self.GetState(reading, context)).state.checkpoint
        return api.UpdateStateResponse(checkpoint=saved, run_id=run.run_id)

    async def _read(self, caller: Caller, thread_id: str, *, with_state: bool = False) -> api.Thread:
        async with self._database.transaction(caller.org_id) as transaction:
            return await show_thread(
                transaction, await find_thread(transaction, caller, thread_id), with_state=with_state
            )


class SegmentService(SegmentServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier, agents: Agents) -> None:
        self._ledger = ledger
        self._verifier = verifier
        self._agents = agents

    async def StartSegment(
        self, request: segment_service_pb2.StartSegmentRequest, context: Context
    ) -> segment_service_pb2.StartSegmentResponse:
        caller, plan = await self._verifier.caller(context), check_plan(request.graph)
        plan.segment_id = parse_id("segment_id", request.segment_id, Code.INVALID_REQUEST)
        await check_steering(self._agents, caller, (await self._read(caller, request.run_id)).agent, plan)
        await self._ledger.change(caller.org_id, lambda change: start_segment(change, caller, request, plan))
        return segment_service_pb2.StartSegmentResponse(segment=await self._read(caller, plan.segment_id))

    async def GetSegment(
        self, request: segment_service_pb2.GetSegmentRequest, context: Context
    ) -> segment_service_pb2.GetSegmentResponse:
        caller = await self._verifier.caller(context)
        return segment_service_pb2.GetSegmentResponse(segment=await self._read(caller, request.segment_id))

    async def ListSegments(
        self, request: segment_service_pb2.ListSegmentsRequest, context: Context
    ) -> segment_service_pb2.ListSegmentsResponse:
        return await list_segments(self._ledger, await self._verifier.caller(context), request)

    async def HideSegment(
        self, request: segment_service_pb2.HideSegmentRequest, context: Context
    ) -> segment_service_pb2.HideSegmentResponse:
        caller = await self._verifier.caller(context)

        async def hide(change: Change) -> None:
            segment = await find_segment(change.sql, caller, request.segment_id)
            run = await lock_readable(change, caller, key_for(caller, segment["run_id"]))
            require_owner(caller, run, "hide its segments")
            await hide_segment(change, run.key, segment["after_sequence"])

        await self._ledger.change(caller.org_id, hide)
        return segment_service_pb2.HideSegmentResponse()

    async def _read(self, caller: Caller, segment_id: str) -> segment_service_pb2.Segment:
        async with self._ledger.database.transaction(caller.org_id) as transaction:
            return show_segment(await find_segment(transaction, caller, segment_id))

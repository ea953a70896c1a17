from runstead.internal.postgres import Database
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import checkpoint_pb2 as api
from runstead.internal.v1.checkpoint_pb2_grpc import CheckpointServiceServicer
from runstead.run_api.calls.read import recall_tool_calls
from runstead.run_api.checkpoints.load import list_checkpoints, read_contents
from runstead.run_api.leases.fence import check_fence, key_of


class CheckpointService(CheckpointServiceServicer):
    def __init__(self, database: Database) -> None:
        self._database = database

    async def ListCheckpoints(self, request: api.ListCheckpointsRequest, _: Context) -> api.ListCheckpointsResponse:
        async with self._database.transaction(request.fence.org_id) as transaction:
            thread_key = await check_fence(transaction, request.fence)
            return api.ListCheckpointsResponse(checkpoints=await list_checkpoints(transaction, thread_key, request))

    async def ReadContents(self, request: api.ReadContentsRequest, _: Context) -> api.ReadContentsResponse:
        org_id, spans = request.fence.org_id, [(span.first, span.last) for span in request.spans]
        async with self._database.transaction(org_id) as transaction:
            thread_key = await check_fence(transaction, request.fence)
            return api.ReadContentsResponse(contents=await read_contents(transaction, org_id, thread_key, spans))

    async def RecallToolCalls(self, request: api.RecallToolCallsRequest, _: Context) -> api.RecallToolCallsResponse:
        async with self._database.transaction(request.fence.org_id) as transaction:
            thread_key = await check_fence(transaction, request.fence)
            return await recall_tool_calls(transaction, key_of(request.fence), thread_key, request.tool_call_ids)

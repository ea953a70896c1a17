from runstead.internal.identity import Caller, Role, Verifier
from runstead.internal.rpc.server import Context
from runstead.run_api.ledger import Ledger
from runstead.run_api.runs.agents import Agents
from runstead.run_api.schedules import definitions
from runstead.v1 import schedule_service_pb2 as api
from runstead.v1.schedule_service_pb2_grpc import ScheduleServiceServicer


class ScheduleService(ScheduleServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier, agents: Agents) -> None:
        self._ledger = ledger
        self._verifier = verifier
        self._agents = agents

    async def PutSchedule(self, request: api.PutScheduleRequest, context: Context) -> api.PutScheduleResponse:
        caller = await self._admin(context)
        definition = await definitions.check_definition(self._agents, caller, request)
        return await self._ledger.change(caller.org_id, lambda change: definitions.put_schedule(change, definition))

    async def GetSchedule(self, request: api.GetScheduleRequest, context: Context) -> api.GetScheduleResponse:
        org_id = (await self._admin(context)).org_id
        async with self._ledger.database.transaction(org_id) as transaction:
            return api.GetScheduleResponse(schedule=await definitions.read_schedule(transaction, org_id, request.name))

    async def ListSchedules(self, request: api.ListSchedulesRequest, context: Context) -> api.ListSchedulesResponse:
        org_id = (await self._admin(context)).org_id
        async with self._ledger.database.transaction(org_id) as transaction:
            return await definitions.list_schedules(transaction, org_id, request)

    async def DeleteSchedule(self, request: api.DeleteScheduleRequest, context: Context) -> api.DeleteScheduleResponse:
        caller = await self._admin(context)
        await self._ledger.change(
            caller.org_id, lambda change: definitions.delete_schedule(change, caller, request.name)
        )
        return api.DeleteScheduleResponse()

    async def _admin(self, context: Context) -> Caller:
        caller = await self._verifier.caller(context)
        caller.require("managing schedules", Role.ADMIN)
        return caller

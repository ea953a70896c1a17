from runstead.internal.identity import Role, Verifier
from runstead.internal.limits import check_text
from runstead.internal.rpc.server import Context
from runstead.run_api.ledger import Ledger
from runstead.run_api.retention.erasure import erase_thread
from runstead.v1.thread_service_pb2 import EraseThreadRequest, EraseThreadResponse
from runstead.v1.thread_service_pb2_grpc import ThreadServiceServicer


class ThreadService(ThreadServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier) -> None:
        self._ledger = ledger
        self._verifier = verifier

    async def EraseThread(self, request: EraseThreadRequest, context: Context) -> EraseThreadResponse:
        caller = await self._verifier.caller(context)
        caller.require("erasing a thread", Role.ADMIN)
        thread_id = check_text("thread_id", request.thread_id, required=True)
        erased = await self._ledger.change(caller.org_id, lambda change: erase_thread(change, caller, thread_id))
        return EraseThreadResponse(erased_runs=erased)

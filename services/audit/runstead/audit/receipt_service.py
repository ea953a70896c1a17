"""Tells the dispatcher which actions their outboxes may forget."""

from runstead.audit.entries import Key
from runstead.audit.recording import recorded
from runstead.internal.postgres import Database
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import outbox_pb2 as pb
from runstead.internal.v1 import outbox_pb2_grpc


class ReceiptServicer(outbox_pb2_grpc.ReceiptServiceServicer):
    def __init__(self, database: Database) -> None:
        self._database = database

    async def FindRecorded(self, request: pb.FindRecordedRequest, _: Context) -> pb.FindRecordedResponse:
        asked = {key: given for given in request.keys if (key := Key.parse(given))}
        found = await recorded(self._database, asked)
        return pb.FindRecordedResponse(keys=[given for key, given in asked.items() if key in found])

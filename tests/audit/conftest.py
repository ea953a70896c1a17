import json
import uuid
from datetime import UTC, datetime

import nats
import pytest

from runstead.internal.bus import ACTIONS
from runstead.internal.v1.outbox_pb2 import ActionBatch, FindRecordedRequest, SensitiveAction
from runstead.internal.v1.outbox_pb2_grpc import ReceiptServiceStub
from tests.harness import until


class Feed:
    """Plays the dispatcher: puts actions on the stream, and asks for receipts."""

    def __init__(self, stack, org, client):
        self._stack, self._org, self._jetstream = stack, org, client.jetstream()

    def action(self, org=None, details=None, **fields):
        key = {"org_id": org or self._org, "source": "run-api", "action_id": str(uuid.uuid4())}
        usual = {"actor": "ada", "action": "run.cancelled", "at": datetime.now(UTC), "key": key}
        return SensitiveAction(**{**usual, "details_json": json.dumps(details or {}), **fields})

    async def send(self, message):
        data = message if isinstance(message, bytes) else ActionBatch(actions=message).SerializeToString()
        await self._jetstream.publish(ACTIONS.subject, data)

    def receipts(self, actions):
        request = FindRecordedRequest(keys=[action.key for action in actions])
        with self._stack.channel("audit") as channel:
            return (
                ReceiptServiceStub(channel).FindRecorded(request, metadata=self._stack.credentials("dispatcher")).keys
            )

    def wait_for(self, actions):
        until(lambda: len(self.receipts(actions)) == len(actions))

    async def record(self, actions):
        await self.send(actions)
        self.wait_for(actions)


@pytest.fixture
async def feed(stack, org):
    async with await nats.connect(stack.wiring["NATS_URL"]) as client:
        yield Feed(stack, org, client)

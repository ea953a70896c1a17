"""Carries one owner's sensitive actions to the audit log."""

import asyncio

import grpc
from prometheus_client import Counter

from runstead.internal.bus import ACTIONS, Bus
from runstead.internal.rpc.channel import Metadata, call
from runstead.internal.v1.outbox_pb2 import (
    ActionBatch,
    ActionKey,
    ConfirmActionsRequest,
    FindRecordedRequest,
    TakeActionsRequest,
)
from runstead.internal.v1.outbox_pb2_grpc import OutboxServiceStub, ReceiptServiceStub

# The waits before each request for the audit service's receipts. Meanwhile the outbox gathers the next batch.
_RECEIPT_DELAYS_SECONDS = (0.2, 0.3, 0.5)

_CONFIRMED = Counter("runstead_actions_confirmed", "Sensitive actions that the audit log was found to have.")


class ActionRelay:
    def __init__(self, owner: grpc.aio.Channel, audit: grpc.aio.Channel, credential: Metadata, bus: Bus) -> None:
        self._outbox = OutboxServiceStub(owner)
        self._receipts = ReceiptServiceStub(audit)
        self._credential = credential
        self._bus = bus

    async def relay(self) -> None:
        """NATS's acknowledgement proves nothing: an action leaves its outbox only when the audit service names it."""
        taken = await call(self._outbox.TakeActions, TakeActionsRequest(wait_seconds=2), self._credential, 5)
        if not taken.actions:
            return
        await self._bus.publish(ACTIONS, ActionBatch(actions=taken.actions))
        unconfirmed = {action.key.action_id: action.key for action in taken.actions}
        for seconds in _RECEIPT_DELAYS_SECONDS:
            await asyncio.sleep(seconds)
            for key in await self._confirm(list(unconfirmed.values())):
                unconfirmed.pop(key.action_id, None)
            if not unconfirmed:
                return

    async def _confirm(self, keys: list[ActionKey]) -> list[ActionKey]:
        recorded = (await call(self._receipts.FindRecorded, FindRecordedRequest(keys=keys), self._credential, 5)).keys
        if recorded:
            await call(self._outbox.ConfirmActions, ConfirmActionsRequest(keys=recorded), self._credential, 5)
            _CONFIRMED.inc(len(recorded))
        return list(recorded)

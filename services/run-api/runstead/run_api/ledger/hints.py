"""Wake-ups after a commit, for this replica and, over NATS, for the others."""

from runstead.internal.bell import Bell
from runstead.internal.bus import CANCELS, HINTS, Bus
from runstead.internal.v1.dispatch_pb2 import CancelHint, Hint
from runstead.run_api.ledger.followers import Followers


class Hints:
    def __init__(self, bus: Bus, followers: Followers) -> None:
        self.work = Bell()
        self.actions = Bell()
        self.followers = followers
        self._bus = bus
        bus.listen(HINTS, Hint, self._hear)

    async def send(self, hint: Hint, cancels: CancelHint) -> None:
        if hint.ByteSize():
            self._hear(hint)
            await self._bus.broadcast(HINTS, hint)
        if cancels.run_ids:
            await self._bus.broadcast(CANCELS, cancels)

    def _hear(self, hint: Hint) -> None:
        if hint.work:
            self.work.ring()
        if hint.actions:
            self.actions.ring()
        self.followers.wake(hint)

"""Carries a call's identity across the runs of a thread, its branches and its copies.

Equal calls are numbered along the history that leads to them, and an effect with no business key is keyed by that
number. So a later turn that pays the same again has a new number, and a turn that is regenerated has the old one, under
which the ledger finds the payment.
"""

import asyncio

from runstead.internal.v1.effect_pb2 import Claim, RecallEarlierCallsRequest, RecallEarlierCallsResponse
from runstead.worker.effects.digests import exact_digest
from runstead.worker.effects.identity import CallTree, Identity, Signature
from runstead.worker.runtime.agent import AttemptContext
from runstead.worker.sanitize import truncate

_SHOWN_EFFECTS = 5
_SHOWN_CHARS = 1000


class Lineage:
    """Use it on the kernel's loop."""

    def __init__(self, attempt: AttemptContext, calls: CallTree) -> None:
        self._attempt = attempt
        self._calls = calls
        self._by_tool: dict[str, RecallEarlierCallsResponse] = {}
        self._lock = asyncio.Lock()

    async def recall(self, tool: str) -> None:
        """Call this before a call of the tool is identified."""
        lease, run_api = self._attempt.lease, self._attempt.run_api
        async with self._lock:
            if tool in self._by_tool:
                return
            earlier = RecallEarlierCallsResponse(family_id=lease.fence.run_id)  # a thread's key is its first run's id
            if lease.has_history:
                request = RecallEarlierCallsRequest(fence=lease.fence, tool=tool)
                earlier = await run_api.call(run_api.effects.RecallEarlierCalls, request)
            for equal in earlier.accounted:
                self._calls.number_after(tool, equal.args_digest, equal.count)
            self._by_tool[tool] = earlier

    def key_of(self, signature: Signature, identity: Identity) -> bytes:
        """What stands in for a business key."""
        return exact_digest([self._by_tool[signature.tool].family_id, signature.args_digest, identity.ordinal])

    def require_approval_if_left_behind(self, claim: Claim, signature: Signature) -> None:
        """A branch that has left an effect behind makes no other call of that tool until a person has seen both."""
        earlier = self._by_tool[signature.tool]
        left = [one for one in earlier.left_behind if one.ordinal > self._calls.count(signature.tool, one.args_digest)]
        if left:
            calls = "; ".join(truncate(one.args_json or "{}", _SHOWN_CHARS) for one in left[:_SHOWN_EFFECTS])
            claim.needs_approval = True
            claim.approval_reason = (
                f"On another branch of this thread, {signature.tool} has already been called with {calls}. "
                "That was not undone, and this call would come on top of it."
            )

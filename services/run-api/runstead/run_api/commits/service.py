from collections.abc import AsyncIterator

import structlog

from runstead.internal.limits import invalid
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import commit_pb2 as api
from runstead.internal.v1.commit_pb2_grpc import CommitServiceServicer
from runstead.run_api.commits.apply import apply_commits
from runstead.run_api.ledger import Busy, Ledger, is_retryable
from runstead.run_api.waits.pending import TooManyPending

log = structlog.get_logger()


class CommitService(CommitServiceServicer):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def Commit(self, requests: AsyncIterator[api.CommitRequest], _: Context) -> AsyncIterator[api.CommitResponse]:
        async for request in requests:
            yield await self._commit(request)

    async def _commit(self, request: api.CommitRequest) -> api.CommitResponse:
        commits = list(request.commits)
        firsts: dict[tuple[str, int], api.RunCommit] = {}
        for commit in commits:
            firsts.setdefault(_attempt_of(commit), commit)
        results = await self._ledger.change_each(list(firsts.values()), lambda one: one.fence.org_id, apply_commits)
        unclaimed = dict(zip(firsts, results, strict=True))
        second = invalid("a batch has at most one commit of each attempt")
        receipts = [_receipt(commit, unclaimed.pop(_attempt_of(commit), second)) for commit in commits]
        if not request.accepts_retry and any(receipt.status == api.RECEIPT_STATUS_RETRY for receipt in receipts):
            raise Refusal(Code.UNAVAILABLE, "some of the commits must be sent again", retry_after_seconds=1)
        return api.CommitResponse(receipts=receipts)


def _attempt_of(commit: api.RunCommit) -> tuple[str, int]:
    return commit.fence.run_id, commit.fence.attempt


def _receipt(commit: api.RunCommit, result: api.Receipt | Refusal) -> api.Receipt:
    if isinstance(result, api.Receipt):
        return result
    if not isinstance(result, Busy):
        log.warning("refused a commit", org_id=commit.fence.org_id, run_id=commit.fence.run_id, cause=result.detail)
    return api.Receipt(
        status=api.RECEIPT_STATUS_RETRY if is_retryable(result) else api.RECEIPT_STATUS_INVALID,
        detail=result.detail,
        error_code="too_many_pending" if isinstance(result, TooManyPending) else "",
    )

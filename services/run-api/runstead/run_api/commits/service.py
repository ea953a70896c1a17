from collections.abc import AsyncIterator

import structlog

from runstead.internal.limits import invalid
from runstead.internal.refusals import Refusal
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import commit_pb2 as api
from runstead.internal.v1.commit_pb2_grpc import CommitServiceServicer
from runstead.run_api.commits.apply import apply_commits
from runstead.run_api.ledger import Ledger

log = structlog.get_logger()


class CommitService(CommitServiceServicer):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def Commit(self, requests: AsyncIterator[api.CommitRequest], _: Context) -> AsyncIterator[api.CommitResponse]:
        async for request in requests:
            yield await self._commit(request)

    async def _commit(self, request: api.CommitRequest) -> api.CommitResponse:
        commits = list(request.commits)
        if len({(commit.fence.run_id, commit.fence.attempt) for commit in commits}) < len(commits):
            raise invalid("a batch has at most one commit of each attempt")
        results = await self._ledger.change_each(commits, lambda commit: commit.fence.org_id, apply_commits)
        return api.CommitResponse(receipts=map(_receipt, commits, results))


def _receipt(commit: api.RunCommit, result: api.Receipt | Refusal) -> api.Receipt:
    if isinstance(result, api.Receipt):
        return result
    log.warning("refused a commit", org_id=commit.fence.org_id, run_id=commit.fence.run_id, cause=result.detail)
    return api.Receipt(status=api.RECEIPT_STATUS_INVALID, detail=result.detail)

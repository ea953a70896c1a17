"""Rejects the approvals that nobody gave in time."""

from collections.abc import Sequence

from runstead.internal.identity import PLATFORM
from runstead.internal.postgres import ALL_ORGS, Row
from runstead.run_api.endings.settle import Decision, settle
from runstead.run_api.ledger import Change, Ledger, RunKey
from runstead.run_api.waits.questions import find_expired, find_question

_BATCH = 100

_EXPIRY = Decision("reject", PLATFORM, comment="Nobody approved it in time.")


async def sweep_approvals(ledger: Ledger) -> bool:
    """Returns whether there may be more."""
    async with ledger.database.transaction(ALL_ORGS) as transaction:
        expired = await find_expired(transaction, _BATCH)
    refusals = await ledger.change_each(expired, lambda row: row["org_id"], _reject)
    return len(expired) == _BATCH and not all(refusals)


async def _reject(change: Change, expired: Sequence[Row]) -> list[None]:
    runs = await change.lock([RunKey(org_id, run_id) for org_id, run_id, _ in expired])
    for org_id, run_id, pending_id in expired:
        run = runs[RunKey(org_id, run_id)]
        question = await find_question(change.sql, run.key, pending_id)
        if question and question["closed_at"] is None:
            await settle(change, run, question, _EXPIRY)
    return [None] * len(expired)

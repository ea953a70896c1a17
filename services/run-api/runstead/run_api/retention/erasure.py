"""Erases runs, and a whole thread on request."""

from collections.abc import Collection

from sqlalchemy import select, true

from runstead.internal.identity import Caller, Role, Verifier
from runstead.internal.limits import check_text
from runstead.internal.postgres import Query, unnest
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.server import Context
from runstead.run_api.calls.amend import erase_calls
from runstead.run_api.checkpoints.save import erase_state
from runstead.run_api.effects.rows import erase_effects
from runstead.run_api.learning.feedback import erase_feedback
from runstead.run_api.leases.attempts import erase_tracebacks
from runstead.run_api.ledger import FINAL, Change, Ledger, LockedRun, RunKey, key_columns
from runstead.run_api.ledger.events import erase_events
from runstead.run_api.ledger.rows import erase_rows
from runstead.run_api.ledger.tables import agent_runs, of_thread, run_key
from runstead.run_api.ledger.threads import lock_threads
from runstead.run_api.store.items import erase_replay_items
from runstead.run_api.waits.rows import erase_waits
from runstead.run_api.webhooks.outbox import erase_deliveries
from runstead.v1.thread_service_pb2 import EraseThreadRequest, EraseThreadResponse
from runstead.v1.thread_service_pb2_grpc import ThreadServiceServicer

_RUNS_OF_THREAD = Query(select(*run_key(agent_runs)).where(of_thread(agent_runs)))

_ORIGINALS = unnest(*run_key(agent_runs))
_REPLAYS = (
    select(agent_runs.c.thread_key)
    .where(agent_runs.c.org_id == _ORIGINALS.c.org_id, agent_runs.c.replay_of == _ORIGINALS.c.run_id)
    .offset(0)  # keeps this a lookup for each original
    .lateral()
)
_THREADS_OF_REPLAYS = Query(select(_REPLAYS).join_from(_ORIGINALS, _REPLAYS, true()))


class ThreadService(ThreadServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier) -> None:
        self._ledger = ledger
        self._verifier = verifier

    async def EraseThread(self, request: EraseThreadRequest, context: Context) -> EraseThreadResponse:
        caller = await self._verifier.caller(context)
        caller.require("erasing a thread", Role.ADMIN)
        thread_id = check_text("thread_id", request.thread_id, required=True)
        erased = await self._ledger.change(caller.org_id, lambda change: _erase_thread(change, caller, thread_id))
        return EraseThreadResponse(erased_runs=erased)


async def erase_runs(change: Change, runs: Collection[LockedRun]) -> int:
    """Remove all content of finished runs but their threads' state. Returns how many had not been erased before."""
    keys = [run.key for run in runs]
    for key in keys:
        for erase in (erase_events, erase_calls, erase_waits, erase_effects, erase_feedback, erase_replay_items):
            erase(change.sql, key)
        erase_deliveries(change.sql, key)
        erase_tracebacks(change.sql, key)
    return await erase_rows(change.sql, keys, change.now)


async def _erase_thread(change: Change, caller: Caller, thread_id: str) -> int:
    thread_keys = [thread.thread_key for thread in await lock_threads(change.sql, [(caller.org_id, thread_id)])]
    if not thread_keys:
        raise Refusal(Code.THREAD_NOT_FOUND, "there is no thread with that thread_id")
    erased = 0
    while thread_keys:
        runs = await _lock_ended_runs(change, caller.org_id, thread_keys.pop())
        erased += await erase_runs(change, runs)
        await erase_state(change, runs[0])
        # A replay works on a copy of the thread, which must go too.
        copies = await change.sql.fetch(_THREADS_OF_REPLAYS, **key_columns([run.key for run in runs]))
        thread_keys += [row["thread_key"] for row in copies]
    if erased:
        change.audit(caller.org_id, caller.subject, "thread.erased", {"thread_id": thread_id, "runs": erased})
    return erased


async def _lock_ended_runs(change: Change, org_id: str, thread_key: str) -> list[LockedRun]:
    rows = await change.sql.fetch(_RUNS_OF_THREAD, org_id=org_id, thread_key=thread_key)
    runs = list((await change.lock([RunKey(*row) for row in rows])).values())
    if busy := next((run for run in runs if run.status not in FINAL), None):
        raise Refusal(Code.THREAD_BUSY, f"the run {busy.run_id} has not ended; cancel it or wait for it")
    return runs

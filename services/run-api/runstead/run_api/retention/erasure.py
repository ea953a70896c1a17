"""Erases runs, and erases or deletes a whole thread."""

import dataclasses
from collections.abc import Collection

from sqlalchemy import select, true

from runstead.internal.identity import Caller
from runstead.internal.postgres import Query, unnest
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.calls.amend import erase_calls
from runstead.run_api.checkpoints.save import erase_state
from runstead.run_api.effects.rows import erase_effects
from runstead.run_api.endings.transitions import request_cancel
from runstead.run_api.learning.feedback import erase_feedback
from runstead.run_api.leases.attempts import erase_tracebacks
from runstead.run_api.ledger import FINAL, Change, LockedRun, RunKey, key_columns
from runstead.run_api.ledger.events import erase_events
from runstead.run_api.ledger.rows import erase_rows
from runstead.run_api.ledger.tables import agent_runs, of_thread, run_key
from runstead.run_api.ledger.threads import Thread, lock_threads, save_thread
from runstead.run_api.runs.steer import lock_unfinished
from runstead.run_api.segments.rows import erase_segments
from runstead.run_api.store.items import erase_replay_items
from runstead.run_api.waits.rows import erase_waits
from runstead.run_api.webhooks.outbox import erase_deliveries

_RUNS_OF_THREAD = Query(select(*run_key(agent_runs)).where(of_thread(agent_runs)))

_ORIGINALS = unnest(*run_key(agent_runs))
_REPLAYS = (
    select(agent_runs.c.thread_key)
    .where(agent_runs.c.org_id == _ORIGINALS.c.org_id, agent_runs.c.replay_of == _ORIGINALS.c.run_id)
    .offset(0)  # keeps this a lookup for each original
    .lateral()
)
_THREADS_OF_REPLAYS = Query(select(_REPLAYS).join_from(_ORIGINALS, _REPLAYS, true()))


async def erase_runs(change: Change, runs: Collection[LockedRun]) -> int:
    """Remove all content of finished runs but their threads' state. Returns how many had not been erased before."""
    keys = [run.key for run in runs]
    for key in keys:
        for erase in (erase_events, erase_calls, erase_waits, erase_effects, erase_feedback, erase_replay_items):
            erase(change.sql, key)
        erase_deliveries(change.sql, key)
        erase_tracebacks(change.sql, key)
        erase_segments(change.sql, key)
    return await erase_rows(change.sql, keys, change.now)


async def erase_thread(change: Change, caller: Caller, thread_id: str) -> int:
    for thread in await lock_threads(change.sql, [(caller.org_id, thread_id)]):
        if erased := await _erase(change, thread):
            change.audit(caller.org_id, caller.subject, "thread.erased", {"thread_id": thread_id, "runs": erased})
        return erased
    raise Refusal(Code.THREAD_NOT_FOUND, "there is no thread with that thread_id")


async def delete_thread(change: Change, actor: str, thread: Thread) -> None:
    """If a run has yet to stop, the thread is left as expired, and the sweep calls this again."""
    if thread.visibility != "deleted":
        change.audit(thread.org_id, actor, "thread.deleted", {"thread_id": thread.thread_id})
        thread.visibility, thread.thread_id = "deleted", f"deleted {thread.thread_key}"
    unfinished = await lock_unfinished(change, thread)
    for run in unfinished:
        await request_cancel(change, run, actor)
    thread.expires_at = change.now if unfinished else None
    save_thread(change.sql, thread)
    if not unfinished:
        await _erase(change, thread)


async def _erase(change: Change, thread: Thread) -> int:
    thread_keys, erased = [thread.thread_key], 0
    while thread_keys:
        runs = await _lock_ended_runs(change, thread.org_id, thread_key := thread_keys.pop())
        erased += await erase_runs(change, runs)
        await erase_state(change.sql, thread.org_id, thread_key)
        # A replay works on a copy of the thread, which must go too.
        copies = await change.sql.fetch(_THREADS_OF_REPLAYS, **key_columns([run.key for run in runs]))
        thread_keys += [row["thread_key"] for row in copies]
    save_thread(change.sql, dataclasses.replace(thread, metadata=None))
    return erased


async def _lock_ended_runs(change: Change, org_id: str, thread_key: str) -> list[LockedRun]:
    rows = await change.sql.fetch(_RUNS_OF_THREAD, org_id=org_id, thread_key=thread_key)
    runs = list((await change.lock([RunKey(*row) for row in rows])).values())
    if busy := next((run for run in runs if run.status not in FINAL), None):
        raise Refusal(Code.THREAD_BUSY, f"the run {busy.run_id} has not ended; cancel it or wait for it")
    return runs

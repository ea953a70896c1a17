"""Erases one thread on request."""

from runstead.internal.identity import Caller
from runstead.internal.postgres import Query
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.ledger import FINAL, Change, LockedRun, RunKey
from runstead.run_api.retention.removal import drop_contents, erase_run

_RUNS_OF_THREAD = Query("""
    SELECT org_id, run_id::text FROM agent_runs WHERE org_id = :org_id AND thread_key = :thread_key
""")

_REPLAYS = Query("SELECT thread_key::text FROM agent_runs WHERE org_id = :org_id AND replay_of = :run_id")

_LOCK_THREAD = Query("""
    SELECT thread_key::text FROM threads WHERE org_id = :org_id AND thread_id = :thread_id FOR NO KEY UPDATE
""")


async def erase_thread(change: Change, caller: Caller, thread_id: str) -> int:
    thread_key = await change.sql.scalar(_LOCK_THREAD, org_id=caller.org_id, thread_id=thread_id)
    if thread_key is None:
        raise Refusal(Code.THREAD_NOT_FOUND, "there is no thread with that thread_id")
    erased, thread_keys = 0, [thread_key]
    while thread_keys:
        runs = await _lock_ended_runs(change, caller.org_id, thread_keys.pop())
        for run in runs:
            erased += await erase_run(change, run)
            # A replay works on a copy of the thread.
            thread_keys += [row["thread_key"] for row in await change.sql.fetch(_REPLAYS, **run.key._asdict())]
        await drop_contents(change, runs[0])
    if erased:
        change.audit(caller.org_id, caller.subject, "thread.erased", {"thread_id": thread_id, "runs": erased})
    return erased


async def _lock_ended_runs(change: Change, org_id: str, thread_key: str) -> list[LockedRun]:
    rows = await change.sql.fetch(_RUNS_OF_THREAD, org_id=org_id, thread_key=thread_key)
    runs = list((await change.lock([RunKey(*row) for row in rows])).values())
    if busy := next((run for run in runs if run.status not in FINAL), None):
        raise Refusal(Code.THREAD_BUSY, f"the run {busy.run_id} has not ended; cancel it or wait for it")
    return runs

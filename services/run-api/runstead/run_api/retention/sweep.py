"""Removes what has grown old, in two stages. A thread keeps its state until all its runs have reached the stage."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from pydantic import Field, model_validator
from sqlalchemy import func, select, true

from runstead.internal.identity import PLATFORM
from runstead.internal.postgres import ALL_ORGS, Query, Row
from runstead.internal.process import Settings
from runstead.run_api.checkpoints.save import erase_state, forget_thread
from runstead.run_api.ledger import Change, Ledger, RunKey
from runstead.run_api.ledger.events import drop_delta_text
from runstead.run_api.ledger.rows import mark_trimmed
from runstead.run_api.ledger.tables import agent_runs, of_thread
from runstead.run_api.ledger.threads import Thread, erase_metadata, lock_threads, save_thread
from runstead.run_api.retention.erasure import delete_thread, erase_runs

_BATCH = 25
_LOOK_AGAIN_AFTER = timedelta(seconds=5)

# A run that has yet to start will need its predecessor's tool calls, to close what that one left open.
_OLD = Query("""
    SELECT org_id, run_id FROM agent_runs AS run
    WHERE is_trimmed = :is_trimmed AND finished_at < now() - CAST(:age AS interval) AND erased_at IS NULL
      AND NOT EXISTS (
          SELECT FROM agent_runs WHERE (org_id, thread_key) = (run.org_id, run.thread_key)
          AND started_at IS NULL AND finished_at IS NULL OFFSET 0
      )
    ORDER BY finished_at LIMIT :limit
""")

# A copy has state, and any thread may have metadata, that no run of its own accounts for.
_OLD_THREADS = Query("""
    SELECT org_id, thread_id FROM threads
    WHERE stages_swept = :stages_swept AND changed_at < now() - CAST(:age AS interval) ORDER BY changed_at LIMIT :limit
""")

_THREAD = Query(
    select(
        func.coalesce(func.bool_and(agent_runs.c.is_trimmed), true()).label("all_trimmed"),
        func.coalesce(func.bool_and(agent_runs.c.erased_at.is_not(None)), true()).label("all_erased"),
    ).where(of_thread(agent_runs))
)

# A thread's time does not run out under a run.
_EXPIRED = Query("""
    SELECT org_id, thread_id FROM threads AS thread WHERE expires_at <= now() AND NOT EXISTS (
        SELECT FROM agent_runs WHERE (org_id, thread_key) = (thread.org_id, thread.thread_key) AND finished_at IS NULL
        OFFSET 0
    )
    ORDER BY expires_at LIMIT :limit
""")

_LAST_USE = Query("""
    SELECT max(coalesce(finished_at, now())) AS ended_at, max((
        SELECT max(due_at) FROM (
            SELECT due_at FROM deliveries WHERE (org_id, run_id) = (run.org_id, run.run_id) OFFSET 0
        ) AS of_run
    )) AS delivery_due_at
    FROM agent_runs AS run WHERE org_id = :org_id AND thread_key = :thread_key
""")


class RetentionSettings(Settings):
    retain_checkpoints_days: float | None = Field(
        None, gt=0, le=36500, description="Remove checkpoints and delta text this long after a run has ended."
    )
    retain_content_days: float | None = Field(
        None, gt=0, le=36500, description="Remove a run's content and events this long after it has ended."
    )

    @model_validator(mode="after")
    def _checkpoints_go_first(self) -> Self:
        if self.retain_content_days and (self.retain_checkpoints_days or 0) > self.retain_content_days:
            raise ValueError("RUNSTEAD_RETAIN_CHECKPOINTS_DAYS must not be more than RUNSTEAD_RETAIN_CONTENT_DAYS")
        return self


async def sweep_old_runs(ledger: Ledger, settings: RetentionSettings) -> None:
    if days := settings.retain_checkpoints_days or settings.retain_content_days:
        await _sweep_stage(ledger, timedelta(days), erase=False)
    if days := settings.retain_content_days:
        await _sweep_stage(ledger, timedelta(days), erase=True)


async def sweep_expired_threads(ledger: Ledger) -> None:
    async def delete(change: Change, names: Sequence[Row]) -> list[None]:
        for thread in await lock_threads(change.sql, [(org_id, thread_id) for org_id, thread_id in names]):
            if thread.visibility != "deleted":
                await _renew_if_used(change, thread)
            if thread.expires_at and thread.expires_at <= change.now:
                await delete_thread(change, PLATFORM, thread)
        return [None] * len(names)

    while True:
        async with ledger.database.transaction(ALL_ORGS) as transaction:
            names = await transaction.fetch(_EXPIRED, limit=_BATCH)
        if any(await ledger.change_each(names, lambda row: row["org_id"], delete)) or len(names) < _BATCH:
            return


async def _renew_if_used(change: Change, thread: Thread) -> None:
    """A run's end starts the time to live again, and a pending delivery holds the thread until after its next try.

    Both are looked up only when the time seems to be up, so that ending a run costs no write to its thread.
    """
    if not (thread.ttl and thread.expires_at):
        return
    [use] = await change.sql.fetch(_LAST_USE, org_id=thread.org_id, thread_key=thread.thread_key)
    if use["ended_at"]:
        thread.expires_at = max(thread.expires_at, use["ended_at"] + thread.ttl)
    if use["delivery_due_at"]:
        thread.expires_at = max(thread.expires_at, use["delivery_due_at"], change.now + _LOOK_AGAIN_AFTER)
    save_thread(change.sql, thread)


async def _sweep_stage(ledger: Ledger, age: timedelta, *, erase: bool) -> None:
    for sweep_batch in (_sweep_runs, _sweep_threads):
        while await sweep_batch(ledger, age, erase=erase):
            pass


async def _sweep_runs(ledger: Ledger, age: timedelta, *, erase: bool) -> bool:
    """Returns whether there may be more."""

    async def remove(change: Change, keys: Sequence[RunKey]) -> list[None]:
        runs = await change.lock(keys)
        if erase:
            await erase_runs(change, runs.values())
        else:
            for key in runs:
                drop_delta_text(change.sql, key)
                mark_trimmed(change.sql, key)
        for run in runs.values():
            await _sweep_state(change, run.org_id, run.thread_key, erase=erase)
        return [None] * len(keys)

    async with ledger.database.transaction(ALL_ORGS) as transaction:
        keys = [RunKey(*row) for row in await transaction.fetch(_OLD, is_trimmed=erase, age=age, limit=_BATCH)]
    refusals = await ledger.change_each(keys, lambda key: key.org_id, remove)
    return len(keys) == _BATCH and not all(refusals)


async def _sweep_threads(ledger: Ledger, age: timedelta, *, erase: bool) -> bool:
    """Returns whether there may be more. A thread that has a younger run is left to the sweep of that run."""
    stages_swept = 1 if erase else 0

    async def remove(change: Change, names: Sequence[Row]) -> list[None]:
        for thread in await lock_threads(change.sql, [(org_id, thread_id) for org_id, thread_id in names]):
            if thread.stages_swept == stages_swept and thread.changed_at and thread.changed_at < change.now - age:
                thread.stages_swept = stages_swept + 1
                save_thread(change.sql, thread)
                await _sweep_state(change, thread.org_id, thread.thread_key, erase=erase)
        return [None] * len(names)

    async with ledger.database.transaction(ALL_ORGS) as transaction:
        names = await transaction.fetch(_OLD_THREADS, stages_swept=stages_swept, age=age, limit=_BATCH)
    refusals = await ledger.change_each(names, lambda row: row["org_id"], remove)
    return len(names) == _BATCH and not all(refusals)


async def _sweep_state(change: Change, org_id: str, thread_key: str, *, erase: bool) -> None:
    [runs] = await change.sql.fetch(_THREAD, org_id=org_id, thread_key=thread_key)
    if erase and runs["all_erased"]:
        await erase_state(change.sql, org_id, thread_key)
        await erase_metadata(change.sql, org_id, thread_key)
    elif runs["all_trimmed"]:
        await forget_thread(change.sql, org_id, thread_key)  # whole, since a checkpoint may need its ancestors

"""Adds and changes the rows of `run_segments`."""

from datetime import datetime
from typing import Literal

from sqlalchemy import bindparam, func, null, select

from runstead.internal.postgres import Query, Row, Transaction, bulk_insert, for_each, matching
from runstead.internal.v1.segment_pb2 import SegmentPlan
from runstead.run_api.ledger import Change, LockedRun, RunKey
from runstead.run_api.ledger.tables import agent_runs, of_run, of_thread, run_key, same_run
from runstead.run_api.segments.tables import run_segments

_ADD = bulk_insert(run_segments, on_conflict="skip")
_ERASE = for_each(run_key(run_segments), run_segments.update().values(plan=null(), context=null(), metadata=null()))

_THIS_SEGMENT = of_run(run_segments) & matching(run_segments.c.after_sequence)
_HIDE = Query(run_segments.update().where(_THIS_SEGMENT).values(is_hidden=True))
_SET_ENDING = Query(run_segments.update().where(_THIS_SEGMENT).values(ending=bindparam("new_ending")))

_NEWEST_FIRST = select(run_segments).order_by(run_segments.c.after_sequence.desc()).limit(1)
_NEWEST = Query(_NEWEST_FIRST.where(of_run(run_segments)))
# For a query on `agent_runs`.
NEWEST_SEGMENT = _NEWEST_FIRST.where(same_run(run_segments, agent_runs)).lateral("segment")

_NEWEST_ABANDONING = Query(
    select(func.max(agent_runs.c.created_at))
    .select_from(agent_runs.join(NEWEST_SEGMENT, NEWEST_SEGMENT.c.abandons_pause))
    .where(of_thread(agent_runs), agent_runs.c.run_id > bindparam("run_id"), agent_runs.c.finished_at.is_(None))
)


def add_first_segment(
    change: Change, key: RunKey, plan: SegmentPlan | None = None, from_checkpoint: str | None = None
) -> None:
    """A run that was created without a plan gets this row only when something must be said of its segments."""
    change.sql.defer(
        _ADD,
        **key._asdict(),
        after_sequence=0,
        segment_id=key.run_id,
        earlier_attempts=0,
        created_at=change.now,
        plan=plan and plan.SerializeToString(),
        from_checkpoint=from_checkpoint,
        abandons_pause=bool(plan and plan.graph.abandons_pause),
        is_hidden=bool(plan and plan.supersteps),
    )


def add_next_segment(change: Change, run: LockedRun, plan: SegmentPlan, context: str | None, metadata: str) -> None:
    change.sql.defer(
        _ADD,
        **run.key._asdict(),
        after_sequence=run.last_sequence,
        segment_id=plan.segment_id,
        earlier_attempts=run.attempt,
        created_at=change.now,
        plan=plan.SerializeToString(),
        context=context,
        metadata=metadata or None,
        abandons_pause=False,
        is_hidden=False,
    )
    run.has_saved = False


async def newest_segment(change: Change, key: RunKey) -> Row | None:
    return await change.sql.first(_NEWEST, **key._asdict())


async def mark_ending(change: Change, key: RunKey, ending: Literal["paused", "roll_back"]) -> None:
    """Before a cancel: say that the newest segment had ended in a pause by then, or is to be rolled back."""
    add_first_segment(change, key)
    [segment] = await change.sql.fetch(_NEWEST, **key._asdict())
    await change.sql.fetch(_SET_ENDING, **segment, new_ending=ending)


async def hide_segment(change: Change, key: RunKey, after_sequence: int) -> None:
    add_first_segment(change, key)
    await change.sql.fetch(_HIDE, **key._asdict(), after_sequence=after_sequence)


async def last_asked_to_abandon(change: Change, run: LockedRun) -> datetime | None:
    """When a run that will not wait behind a pause was last queued behind this one."""
    if not run.shares_thread:
        return None
    at: datetime | None = await change.sql.scalar(_NEWEST_ABANDONING, **run.key._asdict(), thread_key=run.thread_key)
    return at


def erase_segments(transaction: Transaction, key: RunKey) -> None:
    transaction.defer(_ERASE, **key._asdict())

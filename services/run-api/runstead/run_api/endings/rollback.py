"""Takes back what a cancelled segment has written to its thread's state."""

from sqlalchemy import select, true

from runstead.internal.postgres import Query
from runstead.run_api.checkpoints.save import drop_checkpoints
from runstead.run_api.effects.tables import effects
from runstead.run_api.ledger import Change, LockedRun
from runstead.run_api.ledger.tables import of_run
from runstead.run_api.segments.rows import hide_segment, newest_segment

_HAS_CLAIMED = Query(select(true()).select_from(effects).where(of_run(effects)).limit(1))


async def roll_back_if_asked(change: Change, run: LockedRun) -> None:
    """A run that has claimed an effect keeps its state, so that the model will see what was done."""
    segment = await newest_segment(change, run.key)
    if segment and segment["ending"] == "roll_back" and not await change.sql.fetch(_HAS_CLAIMED, **run.key._asdict()):
        await drop_checkpoints(change, run, after_attempt=segment["earlier_attempts"])
        await hide_segment(change, run.key, segment["after_sequence"])
        change.audit(run, run.created_by, "run.rolled_back", {})

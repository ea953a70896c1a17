"""What each kind of removal takes. The caller holds the lock of a finished run, and so of its thread."""

from runstead.internal.postgres import Query
from runstead.run_api.checkpoints.save import forget_thread
from runstead.run_api.ledger import Change, LockedRun

_OF_RUN = "org_id = :org_id AND run_id = :run_id"
_OF_THREAD = "org_id = :org_id AND thread_key = :thread_key"

# A `ModelDelta` starts with its first field, the call's id: a tag, a length, and that many bytes.
_TRIM = Query(f"""
    WITH deltas AS (
        UPDATE run_events SET data = substring(data FOR 2 + get_byte(data, 1)) WHERE {_OF_RUN} AND type = 'model.delta'
    )
    UPDATE agent_runs SET is_trimmed = true WHERE {_OF_RUN}
""")

_ERASE = Query(f"""
    WITH events AS (
        DELETE FROM run_events WHERE {_OF_RUN}
    ), model_calls AS (
        UPDATE model_calls SET prompt = '[]', completion = NULL, error = NULL WHERE {_OF_RUN}
    ), tool_calls AS (
        UPDATE tool_calls SET args_json = NULL, result_json = NULL, error = NULL WHERE {_OF_RUN}
    ), decisions AS (
        UPDATE decisions SET args_json = NULL, question_json = NULL, value_json = NULL, comment = NULL
        WHERE {_OF_RUN} AND closed_at IS NOT NULL
    ), effects AS (  -- a later call with the same business key is told this
        UPDATE effects SET args_json = NULL, reason = NULL,
               result_json = CASE status WHEN 'succeeded' THEN json '"This was done earlier."' END
        WHERE {_OF_RUN} AND status <> 'unknown'
    ), feedback AS (
        UPDATE feedback SET comment = NULL, correction = NULL WHERE {_OF_RUN}
    ), private_store AS (
        DELETE FROM store_items WHERE org_id = :org_id AND replay_id <> '' AND replay_id = CAST(:run_id AS uuid)::text
    )
    UPDATE agent_runs SET input = NULL, context = NULL, metadata = NULL, output = NULL, error_message = NULL,
                          is_trimmed = true, erased_at = :now
    WHERE {_OF_RUN} AND erased_at IS NULL RETURNING true
""")

_DROP_CONTENTS = Query(f"DELETE FROM contents WHERE {_OF_THREAD}")


async def trim_run(change: Change, run: LockedRun) -> None:
    await change.sql.fetch(_TRIM, **run.key._asdict())


async def erase_run(change: Change, run: LockedRun) -> bool:
    """Returns whether it had not been erased before."""
    return bool(await change.sql.scalar(_ERASE, **run.key._asdict(), now=change.now))


async def drop_contents(change: Change, run: LockedRun) -> None:
    """Those of the whole thread. Their numbers will be used again, so every run of it must have been erased."""
    await forget_thread(change, run)
    await change.sql.fetch(_DROP_CONTENTS, org_id=run.org_id, thread_key=run.thread_key)

"""Fills the ledger with copies of real runs. It reads the tables from the catalog, so a new one is copied too."""

from collections.abc import Sequence

from bench.contenders.site import Database

# Copies are older than every real run, 10 ms apart. As in a real ledger, their UUIDv7 ids are in the order of time.
_PLAN = """
    INSERT INTO clones
    SELECT original.org_id, original.run_id, id.run_id, at - original.created_at, n * $3::bigint % $2 < $3
    FROM generate_series(0, $2::bigint - 1) n
    JOIN unnest($1::uuid[]) WITH ORDINALITY chosen (run_id, place) ON place = n % cardinality($1) + 1
    JOIN run_api.agent_runs original USING (run_id),
    LATERAL (SELECT (SELECT min(created_at) FROM run_api.agent_runs) - ($2 - n) * interval '10 ms' AS at) born,
    LATERAL (SELECT (
        lpad(to_hex((extract(epoch FROM at) * 1000)::bigint), 12, '0')
        || '7' || left(md5(n::text), 3) || '8' || right(md5(n::text), 15)
    )::uuid AS run_id) id
    ORDER BY n
"""
_COLUMNS = """
    SELECT table_name::text, array_agg(column_name::text), array_agg(udt_name::text)
    FROM information_schema.columns WHERE table_schema = 'run_api'
    GROUP BY table_name HAVING bool_or(column_name IN ('run_id', 'thread_key'))
"""
_ALWAYS_COPIED = ("threads", "agent_runs", "run_counters")
_IDENTIFIERS = ("run_id", "last_run_id", "thread_key", "thread_id", "idempotency_key")


async def clone_runs(
    database: Database, originals: Sequence[str], count: int, in_full: int, only: Sequence[str] = ()
) -> list[str]:
    """Each original must be alone in its thread. Returns the ids of the copies, evenly spread, that are `in_full`.

    Those get rows in every table, or in `only` these.
    """
    async with database.transaction():
        await database.execute("""
            SET LOCAL session_replication_role = replica; -- the copies' foreign keys hold because the originals' do
            SET LOCAL work_mem = '256MB';
            CREATE TEMP TABLE clones (org_id text, original uuid, run_id uuid, shift interval, in_full boolean)
                ON COMMIT DROP;
        """)
        await database.execute(_PLAN, originals, count, in_full)
        await database.execute("ANALYZE")
        for table, columns, types in await database.fetch(_COLUMNS):
            if table in (*_ALWAYS_COPIED, *only) or not only:
                await database.execute(_copy_statement(table, dict(zip(columns, types, strict=True))))
        whole = await database.fetch("SELECT run_id::text FROM clones WHERE in_full")
    # A database that had grown this way would long since have done both.
    await database.execute("VACUUM (ANALYZE)")
    await database.execute("CHECKPOINT")
    return [run_id for (run_id,) in whole]


async def count_runs(database: Database, status: str) -> int:
    return int(await database.fetchval("SELECT count(*) FROM run_api.agent_runs WHERE status = $1", status))


def _copy_statement(table: str, types: dict[str, str]) -> str:
    return f"""
        INSERT INTO run_api.{table} ({", ".join(types)})
        SELECT {", ".join(_copied_value(column, kind) for column, kind in types.items())}
        FROM clones JOIN run_api.{table} source
            ON source.org_id = clones.org_id AND source.{"run_id" if "run_id" in types else "thread_key"} = original
        WHERE {"true" if table in _ALWAYS_COPIED else "in_full"}
    """


def _copied_value(column: str, kind: str) -> str:
    if column in _IDENTIFIERS:
        return f"CASE WHEN source.{column} IS NOT NULL THEN clones.run_id::{kind} END"
    if column == "key_digest":
        return "sha256(source.key_digest || uuid_send(clones.run_id))"
    return f"source.{column} + shift" if kind == "timestamptz" else f"source.{column}"

"""Gives a peer the very PostgreSQL that `runstead dev` runs: the same build, settings, transport and fsync."""

from bench.checks import Invalid, say, until
from bench.contenders.site import Site, free_port
from runstead._local.devstack.data_dir import DataDir
from runstead._local.devstack.postgres import Postgres


async def start_postgres(site: Site) -> tuple[str, int]:
    """Returns its URL and its pid."""
    data_dir = DataDir(site.folder / "data")
    site.enter_context(data_dir.claim())
    postgres = Postgres(data_dir, free_port(), say)
    postgres.prepare()
    process = postgres.spawn()
    site.callback(process.wait)
    site.callback(postgres.stop)

    async def ready() -> bool:
        if process.poll() is not None:
            raise Invalid(f"PostgreSQL ended:\n{postgres.last_words()}")
        return postgres.is_ready()

    await until("PostgreSQL", ready)
    return postgres.url(), process.pid

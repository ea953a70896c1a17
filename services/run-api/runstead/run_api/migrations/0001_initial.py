"""The ledger. `0001/10_runs.sql` opens with a tour of it."""

from pathlib import Path

from runstead.internal.postgres.migrations import isolate_orgs, run_scripts

revision = "0001"
down_revision = None


def upgrade() -> None:
    run_scripts(Path(__file__).with_name(revision))
    isolate_orgs()

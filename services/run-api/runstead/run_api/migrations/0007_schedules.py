"""Schedules."""

from pathlib import Path

from runstead.internal.postgres.migrations import isolate_orgs, run_scripts

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    run_scripts(Path(__file__).with_name(revision))
    isolate_orgs()

"""Threads that exist by themselves, segments of runs, snapshots, and calls across a thread's branches."""

from pathlib import Path

from runstead.internal.postgres.migrations import isolate_orgs, run_scripts

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    run_scripts(Path(__file__).with_name(revision))
    isolate_orgs()

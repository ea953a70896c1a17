"""Timers and signals, approvals with changed arguments, questions for approvers, and effects that are undone."""

from pathlib import Path

from runstead.internal.postgres.migrations import isolate_orgs, run_scripts

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    run_scripts(Path(__file__).with_name(revision))
    isolate_orgs()

"""Attachments, and why each model's reply ended."""

from pathlib import Path

from runstead.internal.postgres.migrations import isolate_orgs, run_scripts

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    run_scripts(Path(__file__).with_name(revision))
    isolate_orgs()

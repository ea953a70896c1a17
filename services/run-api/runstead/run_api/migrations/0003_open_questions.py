"""A count of each run's open questions, and indexes that find a page of them."""

from pathlib import Path

from runstead.internal.postgres.migrations import run_scripts

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    run_scripts(Path(__file__).with_name(revision))

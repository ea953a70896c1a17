"""The store's vectors and times to live, assistants, and the users of `Auth` handlers."""

from pathlib import Path

from runstead.internal.postgres.migrations import isolate_orgs, run_scripts

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    run_scripts(Path(__file__).with_name(revision))
    isolate_orgs()

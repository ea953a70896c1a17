"""The applied project's settings for the store and for `Auth`."""

from pathlib import Path

from runstead.internal.postgres.migrations import isolate_orgs, run_scripts

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    run_scripts(Path(__file__).with_name(revision))
    isolate_orgs()

"""An attempt keeps its lease's token, with which code that a graph has left running may still use the store."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.execute("ALTER TABLE attempts ADD COLUMN token bytea")

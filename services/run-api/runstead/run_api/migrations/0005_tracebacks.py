"""The tracebacks of what went wrong in an attempt."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.execute("ALTER TABLE attempts ADD COLUMN traceback text")

"""Which worker process holds each lease, so that its leases can be ended as soon as its connections are lost."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("ALTER TABLE leases ADD COLUMN worker_id uuid")  # NULL for a worker of format 1

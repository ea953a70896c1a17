"""A streaming standby of a stack's PostgreSQL, and the failover to it."""

import signal
import time

from runstead._local.devstack import StackError
from runstead._local.devstack.postgres import Postgres
from runstead._local.devstack.stack import Stack

_PATIENCE_SECONDS = 120


class Standby:
    """Making one copies the database, and returns once the copy follows it. The stack's plan must be `proxied`."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._primary = stack.postgres
        self._server = Postgres(stack.data_dir, stack.ports.reserve(), lambda _: None, self._primary.replica + 1)
        _wait_for(self._primary, "true")
        self._server.copy_from(self._primary)
        stack.supervisor.keep(self._server)
        _wait_for(self._server, "EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')")

    def make_synchronous(self) -> None:
        """From its return on, the standby shows every commit that the primary has ever acknowledged."""
        _configure(self._primary, synchronous_standby_names="*", synchronous_commit="remote_apply")
        _wait_for(self._primary, "EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')")
        self._primary.sql("CHECKPOINT")  # it is the checkpointer that tells the backends to wait from now on
        self.catch_up()

    def catch_up(self) -> None:
        position = self._primary.sql("SELECT pg_current_wal_flush_lsn()")
        _wait_for(self._server, f"pg_last_wal_replay_lsn() >= '{position}'")

    def fall_behind(self) -> None:
        """Receive nothing more, so that a failover loses all later commits."""
        _configure(self._server, primary_conninfo="")
        _wait_for(self._server, "NOT EXISTS (TABLE pg_stat_wal_receiver)")

    def fail_over(self, read_only_seconds: float = 0) -> None:
        """Kill the primary for good, lead the services to the standby, and promote it after `read_only_seconds`."""
        with self._stack.supervisor.held([self._primary]):
            self._primary.signal(signal.SIGKILL)
            self._stack.supervisor.stop([self._primary], 0)
        self._stack.use_postgres(self._server)
        time.sleep(read_only_seconds)
        self._server.sql("SELECT pg_promote(wait => false)")
        _wait_for(self._server, "NOT pg_is_in_recovery()")
        self._primary.delete_data()


def _configure(server: Postgres, **settings: str) -> None:
    for name, value in settings.items():
        server.sql(f"ALTER SYSTEM SET {name} = '{value}'")
    server.sql("SELECT pg_reload_conf()")


def _wait_for(server: Postgres, condition: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not server.finds(condition):
        if time.monotonic() > deadline:
            raise StackError(f"{server.name} did not reach `{condition}` in {_PATIENCE_SECONDS} s; see {server.log}")
        time.sleep(0.2)

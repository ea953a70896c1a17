"""The beginning and end of an attempt: its row in `leases` while it lasts, and in `attempts` for good."""

from datetime import timedelta

from runstead.internal.postgres import BulkWrite, insert
from runstead.run_api.ledger import Change, Lease, LockedRun, Status
from runstead.v1.event_pb2 import RunStarted

_KEY = {"org_id": "text", "run_id": "uuid", "attempt": "int"}
_LEARNT = {"manifest_fingerprint": "text", "code_revision": "text", "ended_at": "timestamptz", "outcome": "text"}

_GRANT = insert("leases", {**_KEY, "token": "bytea", "started_at": "timestamptz", "expires_at": "timestamptz"})
_REVOKE = BulkWrite(
    "DELETE FROM leases USING {rows} WHERE (leases.org_id, leases.run_id) = (new.org_id, new.run_id)", _KEY
)

_BEGIN = insert("attempts", {**_KEY, "worker": "text", "started_at": "timestamptz"})
_NOTE = BulkWrite(
    f"""UPDATE attempts AS old SET {", ".join(f"{name} = coalesce(old.{name}, new.{name})" for name in _LEARNT)}
        FROM {{rows}} WHERE (old.org_id, old.run_id, old.attempt) = (new.org_id, new.run_id, new.attempt)""",
    {**_KEY, **_LEARNT},
    key=list(_KEY),
)


def begin_attempt(change: Change, run: LockedRun, worker: str, token: bytes, lease_seconds: float) -> None:
    run.attempt, run.last_commit = run.attempt + 1, 0
    run.lease = Lease(token, change.now, change.now + timedelta(seconds=lease_seconds))
    change.sql.defer(_GRANT, **_key(run), **run.lease._asdict())
    change.sql.defer(_BEGIN, **_key(run), worker=worker, started_at=change.now)
    change.move(run, Status.RUNNING, RunStarted(attempt=run.attempt))


def note_assets(change: Change, run: LockedRun, fingerprint: str, code_revision: str) -> None:
    change.sql.defer(_NOTE, **_key(run), manifest_fingerprint=fingerprint, code_revision=code_revision)


def end_attempt(change: Change, run: LockedRun, outcome: str) -> None:
    """The caller then moves the run on."""
    assert run.lease is not None
    run.running_seconds += (min(change.now, run.lease.expires_at) - run.lease.started_at).total_seconds()
    run.lease = None
    change.sql.defer(_REVOKE, **_key(run))
    change.sql.defer(_NOTE, **_key(run), ended_at=change.now, outcome=outcome)
    if run.max_running is not None:
        change.hint.work = True


def _key(run: LockedRun) -> dict[str, object]:
    return {"org_id": run.org_id, "run_id": run.run_id, "attempt": run.attempt}

"""Who may do what to a run of their own org."""

from runstead.internal.identity import Caller, Role
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.ledger import Change, LockedRun, RunKey
from runstead.run_api.ledger.ids import parse_id


def reads_all_runs(caller: Caller) -> bool:
    return caller.has(Role.APPROVER, Role.AUDITOR, Role.ADMIN)


def may_read(caller: Caller, created_by: str) -> bool:
    return reads_all_runs(caller) or (caller.has(Role.USER) and caller.subject == created_by)


def require_owner(caller: Caller, run: LockedRun, action: str) -> None:
    if not (caller.has(Role.ADMIN) or (caller.has(Role.USER) and caller.subject == run.created_by)):
        raise Refusal(Code.FORBIDDEN, f"only the user who created the run, or an admin, may {action}")


def no_such_run() -> Refusal:
    """Also for a run hidden from the caller."""
    return Refusal(Code.RUN_NOT_FOUND, "there is nothing with that run_id")


def key_for(caller: Caller, run_id: str) -> RunKey:
    return RunKey(caller.org_id, parse_id("run_id", run_id, Code.RUN_NOT_FOUND))


async def lock_readable(change: Change, caller: Caller, key: RunKey) -> LockedRun:
    run = (await change.lock([key])).get(key)
    if run is None or not may_read(caller, run.created_by):
        raise no_such_run()
    return run

"""Creates, changes, copies and deletes threads."""

import dataclasses
import json
import uuid
from datetime import timedelta

from runstead.internal.identity import Caller, Role
from runstead.internal.limits import check_text, dump_json, invalid
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.checkpoints.save import copy_history
from runstead.run_api.ledger import Change
from runstead.run_api.ledger.ids import new_run_id
from runstead.run_api.ledger.threads import Thread, lock_threads, save_thread
from runstead.run_api.retention.erasure import delete_thread
from runstead.run_api.runs.access import may_read
from runstead.run_api.segments.plans import parse_object
from runstead.run_api.threads.search import no_such_thread
from runstead.v1 import thread_service_pb2 as api

_MAX_TTL_SECONDS = 100 * 365 * 86400


async def create(change: Change, caller: Caller, thread_id: str, request: api.CreateThreadRequest) -> bool:
    """Returns False if the caller has the thread already."""
    caller.require("creating a thread", Role.USER, Role.ADMIN)
    for thread in await lock_threads(change.sql, [(caller.org_id, check_text("thread_id", thread_id))]):
        if thread.created_by != caller.subject:
            raise Refusal(Code.THREAD_CONFLICT, "that thread_id is taken")
        return False
    thread = _new_thread(change, caller, thread_id, check_text("agent", request.agent))
    _apply(change, thread, request)
    return True


async def update(change: Change, caller: Caller, request: api.UpdateThreadRequest) -> None:
    _apply(change, await _lock(change, caller, request.thread_id, "change it"), request)


async def copy(change: Change, caller: Caller, thread_id: str) -> str:
    """Returns the copy's id. Its checkpoints still name the runs that wrote them, and so the effects behind them."""
    source = await _lock(change, caller, thread_id, "copy it")
    new = _new_thread(change, caller, str(uuid.uuid4()), source.agent)
    sources = [*json.loads(source.branched_from or "[]"), source.thread_key]
    save_thread(change.sql, dataclasses.replace(new, metadata=source.metadata, branched_from=dump_json(sources)))
    await copy_history(change.sql, caller.org_id, source.thread_key, new.thread_key)
    change.audit(caller.org_id, caller.subject, "thread.copied", {"thread_id": thread_id, "copy": new.thread_id})
    return new.thread_id


async def delete(change: Change, caller: Caller, thread_id: str) -> None:
    await delete_thread(change, caller.subject, await _lock(change, caller, thread_id, "delete it"))


async def _lock(change: Change, caller: Caller, thread_id: str, action: str) -> Thread:
    found = await lock_threads(change.sql, [(caller.org_id, check_text("thread_id", thread_id, required=True))])
    if not found or found[0].visibility == "deleted" or not may_read(caller, found[0].created_by):
        raise no_such_thread()
    [thread] = found
    # A replay's thread has no creator: nobody may build on what a replay only pretended to do.
    if not (thread.created_by and (caller.has(Role.ADMIN) or thread.created_by == caller.subject)):
        raise Refusal(Code.FORBIDDEN, f"only the user who created the thread, or an admin, may {action}")
    return thread


def _new_thread(change: Change, caller: Caller, thread_id: str, agent: str) -> Thread:
    key = new_run_id(change.now, 0, None)
    return Thread(
        org_id=caller.org_id,
        thread_key=key,
        last_run_id=key,
        thread_id=thread_id,
        agent=agent,
        created_by=caller.subject,
        changed_at=change.now,
    )


def _apply(change: Change, thread: Thread, request: api.CreateThreadRequest | api.UpdateThreadRequest) -> None:
    if request.HasField("ttl_seconds"):
        if not 0 < request.ttl_seconds <= _MAX_TTL_SECONDS:
            raise invalid("ttl_seconds must be more than 0, and at most 100 years")
        thread.ttl = max(timedelta(seconds=request.ttl_seconds), timedelta.resolution)
    thread.add_metadata(parse_object("metadata", request.metadata_json) or {})
    thread.mark_changed(change.now)
    save_thread(change.sql, thread)

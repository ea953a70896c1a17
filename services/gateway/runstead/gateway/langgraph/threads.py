"""The routes of threads, their state and their history."""

import contextlib
import json
import re
import uuid
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Any, Literal

import msgspec
from pydantic import AliasChoices, AliasPath, BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.responses import Response

from runstead.gateway.langgraph.fields import (
    SPLIT,
    Checkpoint,
    Limit,
    Names,
    Object,
    Offset,
    Text,
    as_handler_left,
    check_select,
    loaded,
    raw,
    selected,
    time_of,
)
from runstead.gateway.langgraph.operations import Routes, json_response
from runstead.gateway.langgraph.request import ProtocolRequest
from runstead.gateway.langgraph.states import NO_STATE, STATE_FIELDS, show_checkpoint, show_state, show_tasks
from runstead.gateway.langgraph.streams import show_error
from runstead.internal.assistants import default_assistant_id
from runstead.internal.limits import dump_json, invalid
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.channel import call
from runstead.v1 import thread_service_pb2 as api

routes = Routes()

_STATUSES = {
    "idle": api.THREAD_STATUS_IDLE,
    "busy": api.THREAD_STATUS_BUSY,
    "interrupted": api.THREAD_STATUS_INTERRUPTED,
    "error": api.THREAD_STATUS_FAILED,
}
_STATUS_NAMES = {number: name for name, number in _STATUSES.items()}
_ORDERS = {
    "created_at": api.THREAD_ORDER_CREATED_AT,
    "updated_at": api.THREAD_ORDER_UPDATED_AT,
    "state_updated_at": api.THREAD_ORDER_UPDATED_AT,
    "thread_id": api.THREAD_ORDER_THREAD_ID,
    "status": api.THREAD_ORDER_STATUS,
}
_FIELDS = (
    *("thread_id", "created_at", "updated_at", "state_updated_at", "metadata", "status"),
    *("config", "context", "values", "interrupts", "error"),
)
_EXTRACT_PATH = r"^(values|metadata|config|interrupts)(\.[^.\[\]]+|\[-?\d{1,9}\])*$"
# An update waits for a worker, and the copy or erasure of a long thread takes its time.
_SLOW_CALL_SECONDS = 120


class Ttl(BaseModel):
    ttl: Annotated[float, Field(gt=0)]  # in minutes
    strategy: Literal["delete"] = "delete"


class Update(BaseModel):
    values: Any = None
    command: Object | None = None
    as_node: Text = ""


class Superstep(BaseModel):
    updates: list[Update]


class NewThread(BaseModel):
    thread_id: uuid.UUID = Field(default_factory=uuid.uuid4)
    metadata: Object = {}
    if_exists: Literal["raise", "do_nothing"] = "raise"
    ttl: Ttl | None = None
    supersteps: list[Superstep] = []


class ThreadPatch(BaseModel):
    metadata: Object = {}
    ttl: Ttl | None = None


class ThreadQuery(BaseModel):
    include: Annotated[list[Literal["ttl"]], SPLIT] = []


class Filter(BaseModel):
    metadata: Object = {}
    values: Object = {}
    ids: list[uuid.UUID] = []
    status: Literal["idle", "busy", "interrupted", "error"] | None = None


class Search(Filter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["created_at", "updated_at", "state_updated_at", "thread_id", "status"] = "updated_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: Names = []
    extract: Annotated[dict[str, Annotated[str, Field(pattern=_EXTRACT_PATH)]], Field(max_length=10)] = {}


class Pruning(BaseModel):
    thread_ids: Annotated[list[uuid.UUID], Field(max_length=1000)]
    strategy: Literal["delete"] = "delete"


class StateQuery(BaseModel):
    subgraphs: bool = False
    select: Names = []


class StateAtCheckpoint(StateQuery):
    checkpoint: Checkpoint = Checkpoint()


class NewState(Update):
    checkpoint: Checkpoint = Checkpoint()
    checkpoint_id: str | None = None


class _Before(BaseModel):
    checkpoint_id: str = Field(
        "", validation_alias=AliasChoices(AliasPath("configurable", "checkpoint_id"), "checkpoint_id")
    )


class HistoryQuery(BaseModel):
    limit: Limit = 10
    before: _Before | str = ""


class History(HistoryQuery):
    metadata: Object = {}
    checkpoint: Checkpoint = Checkpoint()
    select: Names = []


@routes("POST", "/threads")
async def create_thread(request: ProtocolRequest, body: NewThread) -> Object:
    thread_id = str(body.thread_id)
    value: Object = {"thread_id": thread_id, "metadata": body.metadata, "if_exists": body.if_exists}
    value |= {"ttl": body.ttl.model_dump()} if body.ttl else {}
    filters = await request.authorize("threads", "create", value)
    ttl = as_handler_left(Ttl, value["ttl"]) if value.get("ttl") else None
    agent = value["metadata"].get("graph_id")
    creation = api.CreateThreadRequest(
        thread_id=thread_id,
        agent=agent if isinstance(agent, str) else "",
        metadata_json=dump_json(value["metadata"]),
        ttl_seconds=ttl.ttl * 60 if ttl else None,
    )
    reply = await call(request.core.threads.CreateThread, creation, request.identity.metadata)
    if reply.created and not body.supersteps:
        return _show(reply.thread)
    if reply.created:
        await _update_state(request, thread_id, body.supersteps, Checkpoint())
    elif body.if_exists == "raise":
        raise HTTPException(409, f"the thread {thread_id} already exists")
    elif filters:
        await request.require_thread(thread_id, filters)
    return _show(await _read(request, thread_id))


@routes("POST", "/threads/search")
async def search_threads(request: ProtocolRequest, body: Search) -> Response:
    check_select(body.select, _FIELDS)
    search = await _search_for(request, body)
    search.order, search.ascending = _ORDERS[body.sort_by], body.sort_order == "asc"
    search.with_state = bool(body.extract or not body.select or {"values", "interrupts"} & set(body.select))
    found: list[Object] = []
    has_more = True
    while has_more and len(found) < body.limit:
        search.offset, search.page_size = body.offset + len(found), body.limit - len(found)
        page = await request.call(request.core.threads.SearchThreads, search)
        found += map(_show, page.threads)
        has_more = page.HasField("next_offset")
    shown = [selected(one, body.select) | _extracted(one, body.extract) for one in found]
    return json_response(shown, headers={"x-pagination-next": str(body.offset + len(found))} if has_more else None)


@routes("POST", "/threads/count")
async def count_threads(request: ProtocolRequest, body: Filter) -> int:
    search = await _search_for(request, body)
    search.page_size, search.with_total = 1, True
    return (await request.call(request.core.threads.SearchThreads, search)).total


@routes("POST", "/threads/prune")
async def prune_threads(request: ProtocolRequest, body: Pruning) -> Object:
    """A thread that the caller cannot find is passed over. If the handler refuses one, none is deleted."""
    allowed, pruned = [], 0
    for thread_id in map(str, dict.fromkeys(body.thread_ids)):
        with _unless_not_found():
            await request.authorize_thread("delete", {"thread_id": thread_id})
            allowed.append(thread_id)
    for thread_id in allowed:
        with _unless_not_found():
            await _erase(request, thread_id)
            pruned += 1
    return {"pruned_count": pruned}


@routes("GET", "/threads/{thread_id}")
async def get_thread(request: ProtocolRequest, query: ThreadQuery) -> Object:
    thread = await _read(request, await _authorized(request, "read"))
    if thread.is_unlisted and thread.status != api.THREAD_STATUS_BUSY:
        raise HTTPException(404, "there is no thread with that thread_id")
    ttl = {"strategy": "delete", "ttl_minutes": thread.ttl_seconds / 60} if thread.ttl_seconds else None
    return _show(thread) | ({"ttl": ttl} if query.include else {})


@routes("PATCH", "/threads/{thread_id}")
async def update_thread(request: ProtocolRequest, body: ThreadPatch) -> Object | Response:
    value: Object = {"thread_id": request.path_uuid("thread_id"), "metadata": body.metadata}
    await request.authorize_thread("update", value)
    update = api.UpdateThreadRequest(
        thread_id=request.path_uuid("thread_id"),
        metadata_json=dump_json(value["metadata"]),
        ttl_seconds=body.ttl.ttl * 60 if body.ttl else None,
    )
    await request.call(request.core.threads.UpdateThread, update)
    if "return=minimal" in request.http.headers.get("prefer", ""):
        return Response(status_code=204)
    return _show(await _read(request, update.thread_id))


@routes("DELETE", "/threads/{thread_id}")
async def delete_thread(request: ProtocolRequest) -> Response:
    await _delete(request, request.path_uuid("thread_id"))
    return Response(status_code=204)


@routes("POST", "/threads/{thread_id}/copy")
async def copy_thread(request: ProtocolRequest) -> Object:
    source = api.CopyThreadRequest(thread_id=await _authorized(request, "read"))
    value: Object = {"thread_id": None, "metadata": {}}
    await request.authorize("threads", "create", value)
    reply = await call(request.core.threads.CopyThread, source, request.identity.metadata, _SLOW_CALL_SECONDS)
    if value["metadata"]:
        stamp = api.UpdateThreadRequest(thread_id=reply.thread.thread_id, metadata_json=dump_json(value["metadata"]))
        await request.call(request.core.threads.UpdateThread, stamp)
    return _show(await _read(request, reply.thread.thread_id))


@routes("GET", "/threads/{thread_id}/state")
async def get_state(request: ProtocolRequest, query: StateQuery) -> Object:
    return await _read_state(request, query, Checkpoint())


@routes("POST", "/threads/{thread_id}/state")
async def update_state(request: ProtocolRequest, body: NewState) -> Object:
    thread_id = await _authorized(request, "update")
    checkpoint = body.checkpoint.model_copy(update={"checkpoint_id": body.checkpoint_id} if body.checkpoint_id else {})
    saved = await _update_state(request, thread_id, [Superstep(updates=[body])], checkpoint)
    return {"checkpoint": saved, "configurable": saved, "checkpoint_id": saved["checkpoint_id"]}


@routes("POST", "/threads/{thread_id}/state/checkpoint")
async def get_state_at(request: ProtocolRequest, body: StateAtCheckpoint) -> Object:
    return await _read_state(request, body, body.checkpoint)


@routes("GET", "/threads/{thread_id}/state/{checkpoint_id}")
async def get_state_by_id(request: ProtocolRequest, query: StateQuery) -> Object:
    return await _read_state(request, query, Checkpoint(checkpoint_id=request.path("checkpoint_id")))


@routes("GET", "/threads/{thread_id}/history")
async def get_history(request: ProtocolRequest, query: HistoryQuery) -> list[Object]:
    return await search_history(request, History(limit=query.limit, before=query.before))


@routes("POST", "/threads/{thread_id}/history")
async def search_history(request: ProtocolRequest, body: History) -> list[Object]:
    check_select(body.select, STATE_FIELDS)
    return [selected(state, body.select) async for state in _history(request, body)]


async def _history(request: ProtocolRequest, body: History) -> AsyncIterator[Object]:
    listing = api.ListStatesRequest(
        thread_id=await _authorized(request, "read"),
        namespace=body.checkpoint.checkpoint_ns,
        checkpoint_id=body.checkpoint.checkpoint_id,
        before=body.before if isinstance(body.before, str) else body.before.checkpoint_id,
        metadata_json=dump_json({"segment_id" if key == "run_id" else key: one for key, one in body.metadata.items()}),
        page_size=body.limit,
    )
    while listing.page_size:
        page = await request.call(request.core.threads.ListStates, listing)
        for place, state in enumerate(page.states):
            yield show_state(listing.thread_id, state, () if place else page.pending)
        listing.before = page.next_before
        listing.page_size = listing.page_size - len(page.states) if page.next_before else 0


async def _authorized(request: ProtocolRequest, action: str) -> str:
    await request.authorize_thread(action, {"thread_id": request.path_uuid("thread_id"), "metadata": {}})
    return request.path_uuid("thread_id")


async def _read(request: ProtocolRequest, thread_id: str) -> api.Thread:
    reading = api.GetThreadRequest(thread_id=thread_id, with_state=True)
    return (await request.call(request.core.threads.GetThread, reading)).thread


async def delete_threads_of(request: ProtocolRequest, assistant_id: str) -> None:
    """Those of the assistant's threads that the caller can find."""
    search = await _search_for(request, Filter(metadata={"assistant_id": assistant_id}))
    while threads := (await request.call(request.core.threads.SearchThreads, search)).threads:
        for thread in threads:
            await _delete(request, thread.thread_id)


async def _delete(request: ProtocolRequest, thread_id: str) -> None:
    await request.authorize_thread("delete", {"thread_id": thread_id})
    await _erase(request, thread_id)


async def _erase(request: ProtocolRequest, thread_id: str) -> None:
    deletion = api.DeleteThreadRequest(thread_id=thread_id)
    await call(request.core.threads.DeleteThread, deletion, request.identity.metadata, _SLOW_CALL_SECONDS)


@contextlib.contextmanager
def _unless_not_found() -> Iterator[None]:
    try:
        yield
    except HTTPException as error:
        if error.status_code != 404:
            raise
    except Refusal as refusal:
        if refusal.code is not Code.THREAD_NOT_FOUND:
            raise


async def _search_for(request: ProtocolRequest, body: Filter) -> api.SearchThreadsRequest:
    value = body.model_dump(mode="json")
    filters = await request.authorize("threads", "search", value)
    metadata = dict(value["metadata"] or {})
    agent = metadata.pop("graph_id") if isinstance(metadata.get("graph_id"), str) else ""
    return api.SearchThreadsRequest(
        agent=agent,
        status=_STATUSES.get(body.status or "", api.THREAD_STATUS_UNSPECIFIED),
        metadata_json=[dump_json(metadata), *filters],
        values_json=dump_json(body.values) if body.values else "",
        thread_ids=map(str, body.ids),
    )


async def _read_state(request: ProtocolRequest, query: StateQuery, checkpoint: Checkpoint) -> Object:
    check_select(query.select, STATE_FIELDS)
    reading = api.GetStateRequest(
        thread_id=await _authorized(request, "read"),
        checkpoint_id=checkpoint.checkpoint_id,
        namespace=checkpoint.checkpoint_ns,
        with_subgraphs=query.subgraphs,
    )
    reply = await request.call(request.core.threads.GetState, reading)
    if not reply.HasField("state"):
        return selected(NO_STATE, query.select)
    state = show_state(
        reading.thread_id, reply.state, reply.pending, reply.subgraphs, is_current=not reading.checkpoint_id
    )
    return selected(state, query.select)


async def _update_state(
    request: ProtocolRequest, thread_id: str, supersteps: list[Superstep], checkpoint: Checkpoint
) -> Object:
    def translate(update: Update) -> api.StateUpdate:
        command_json = dump_json(update.command) if update.command else ""
        return api.StateUpdate(values_json=dump_json(update.values), command_json=command_json, as_node=update.as_node)

    update = api.UpdateStateRequest(
        thread_id=thread_id,
        idempotency_key=str(uuid.uuid4()),
        supersteps=[api.Superstep(updates=map(translate, step.updates)) for step in supersteps],
        checkpoint=checkpoint.reference(),
    )
    try:
        reply = await request.call(request.core.threads.UpdateState, update, _SLOW_CALL_SECONDS)
    except Refusal as refusal:
        if refusal.code is Code.INVALID_REQUEST:
            raise HTTPException(400, refusal.detail) from None
        raise
    return show_checkpoint(thread_id, reply.checkpoint)


def _show(thread: api.Thread) -> Object:
    metadata = loaded(thread.metadata_json)
    if thread.HasField("state"):
        metadata.setdefault("assistant_id", default_assistant_id(thread.agent))
    tasks = zip(show_tasks(thread.thread_id, thread.state, thread.pending), thread.state.tasks, strict=True)
    return {
        "thread_id": thread.thread_id,
        "created_at": time_of(thread.created_at),
        "updated_at": time_of(thread.updated_at),
        "state_updated_at": thread.state.saved_at or time_of(thread.created_at),
        "metadata": metadata | ({"graph_id": thread.agent} if thread.agent else {}),
        "status": _STATUS_NAMES[thread.status],
        "config": {},
        "values": raw(thread.state.values_json),
        "interrupts": {
            one["id"]: one["interrupts"] for one, task in tasks if one["interrupts"] and not task.is_finished
        },
        "error": show_error(thread.error) if thread.HasField("error") else None,
    }


def _extracted(thread: Object, paths: dict[str, str]) -> Object:
    """A path is like `values.messages[-1].content`. One that leads nowhere gives null."""
    if not paths:
        return {}
    if reserved := paths.keys() & set(_FIELDS):
        raise invalid(f"extract: {min(reserved)} is the name of a thread's field")
    whole, found = json.loads(msgspec.json.encode(thread)), dict.fromkeys(paths)
    for alias, path in paths.items():
        with contextlib.suppress(LookupError, TypeError):
            value = whole
            for index, key in re.findall(r"\[(-?\d+)\]|([^.\[\]]+)", path):
                value = value[key or int(index)]
            found[alias] = value
    return {"extracted": found}

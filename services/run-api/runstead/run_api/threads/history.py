"""Answers requests for a thread's state and history."""

import contextlib

from runstead.internal.containment import contains
from runstead.internal.identity import Caller
from runstead.internal.limits import MAX_PAGE_BYTES, check_page_size, check_text
from runstead.internal.postgres import Transaction
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.checkpoints.states import States
from runstead.run_api.runs.access import key_for
from runstead.run_api.segments.plans import parse_object
from runstead.run_api.threads.search import find_thread, pending_of
from runstead.v1 import thread_service_pb2 as api

_MAX_NAMESPACE_CHARS = 4000
# A page of a search by metadata ends after looking at this many checkpoints.
_MAX_SEARCHED = 2000


async def read_state(transaction: Transaction, caller: Caller, request: api.GetStateRequest) -> api.GetStateResponse:
    thread = await find_thread(transaction, caller, request.thread_id)
    states = States(transaction, thread)
    state = await states.one(
        check_text("namespace", request.namespace, _MAX_NAMESPACE_CHARS),
        check_text("checkpoint_id", request.checkpoint_id),
        request.run_id and key_for(caller, request.run_id).run_id,
    )
    if state is None and request.checkpoint_id:
        raise Refusal(Code.NOT_FOUND, "the thread has no such checkpoint")
    if state is None:
        return api.GetStateResponse()
    is_head = state.checkpoint.checkpoint_id == thread["checkpoint_id"]
    return api.GetStateResponse(
        state=state,
        subgraphs=await states.subgraphs(state) if request.with_subgraphs else (),
        pending=await pending_of(transaction, thread) if is_head else (),
    )


async def list_states(
    transaction: Transaction, caller: Caller, request: api.ListStatesRequest
) -> api.ListStatesResponse:
    thread = await find_thread(transaction, caller, request.thread_id)
    size, wanted = (
        check_page_size(request.page_size, default=10, most=1000),
        parse_object("metadata", request.metadata_json),
    )
    states, page, room, searched = States(transaction, thread), api.ListStatesResponse(), MAX_PAGE_BYTES, 0
    history = states.history(
        check_text("namespace", request.namespace, _MAX_NAMESPACE_CHARS),
        size,
        checkpoint_id=check_text("checkpoint_id", request.checkpoint_id),
        before=check_text("before", request.before),
    )
    async with contextlib.aclosing(history) as rows:
        async for row in rows:
            if not wanted or contains(states.metadata_of(row), wanted):
                page.states.append(state := await states.show(row))
                room -= state.ByteSize()
            if len(page.states) == size or room <= 0 or (searched := searched + 1) == _MAX_SEARCHED:
                page.next_before = row["checkpoint_id"]
                break
    if page.states and page.states[0].checkpoint.checkpoint_id == thread["checkpoint_id"]:
        page.pending.extend(await pending_of(transaction, thread))
    return page

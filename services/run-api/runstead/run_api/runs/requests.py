"""Checks a request for a run before anything is written."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from runstead.internal.attachments import Detached, detach_json
from runstead.internal.enum_names import EnumNames
from runstead.internal.identity import Caller, Role
from runstead.internal.limits import (
    MAX_INPUT_BYTES,
    aside_if_large,
    check_size,
    check_text,
    check_url,
    dump_json,
    invalid,
    parse_json,
    read_time,
)
from runstead.internal.refusals import Refusal
from runstead.internal.v1.segment_pb2 import SegmentPlan
from runstead.run_api.runs.agents import Agents
from runstead.run_api.segments.plans import check_plan, parse_object, privileged_part
from runstead.v1.run_pb2 import ToolApprovalMode
from runstead.v1.run_service_pb2 import CreateRunRequest, IfThreadBusy, ThreadOptions
from runstead.v1.thread_service_pb2 import Superstep

_MODE = EnumNames(ToolApprovalMode.DESCRIPTOR)
_IF_BUSY = EnumNames(IfThreadBusy.DESCRIPTOR)
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_USER = ("user", "human")


@dataclass(kw_only=True)
class NewRun:
    caller: Caller
    idempotency_key: str
    request_digest: bytes
    agent: str
    input: str
    context: str | None = None
    metadata: str | None = None
    thread_id: str | None = None
    model: str | None = None
    tool_approval_mode: str | None = None
    traceparent: str | None = None
    webhook: str | None = None
    replay_of: str | None = None
    agent_version: int | None = None
    start_at: datetime | None = None
    if_thread_busy: str = "queue"  # a name of the enum `IfThreadBusy`
    plan: SegmentPlan | None = None
    thread: ThreadOptions = field(default_factory=ThreadOptions)
    # Why the run cannot be made. A repeated request still gets the run that its key has made already.
    objection: Refusal | None = None

    @cached_property
    def stored_input(self) -> Detached:
        return detach_json(self.input)


def digest(*parts: Any) -> bytes:
    return hashlib.sha256(dump_json(parts, sort_keys=True).encode()).digest()


async def check_request(
    agents: Agents | None,
    caller: Caller,
    request: CreateRunRequest,
    traceparent: str,
    supersteps: Sequence[Superstep] = (),
) -> NewRun:
    """Without `agents`, it is left to the worker to find out whether the agent exists and takes this input."""
    caller.require("creating a run", Role.USER, Role.ADMIN)
    mode = _MODE.name(request.tool_approval_mode)
    if request.tool_approval_mode and not mode:
        raise invalid(f"tool_approval_mode must be one of {', '.join(_MODE.all)}")
    if request.model or mode:
        caller.require("choosing a run's model or tool_approval_mode", Role.ADMIN)
    idempotency_key = check_text("idempotency_key", request.idempotency_key, required=True)
    agent = check_text("agent", request.agent, required=True)
    thread_id, model = check_text("thread_id", request.thread_id), check_text("model", request.model)
    text = check_size("input", request.input_json, MAX_INPUT_BYTES)
    given = await aside_if_large(len(text), parse_json, "input", text or "null")
    plan = check_plan(request.graph, supersteps) if request.HasField("graph") else None
    if plan is None and not isinstance(given, str | dict):
        raise invalid("input is required, and must be a string or an object")
    if given is not None and request.graph.command_json:
        raise invalid("a run takes an input or a command, not both")
    context, metadata = parse_object("context", request.context_json), parse_object("metadata", request.metadata_json)
    parse_object("thread.metadata", request.thread.metadata_json)
    if_busy = _IF_BUSY.name(request.if_thread_busy or IfThreadBusy.IF_THREAD_BUSY_QUEUE)
    if if_busy is None:
        raise invalid(f"if_thread_busy must be one of {', '.join(_IF_BUSY.all)}")
    start_at = read_time(request, "start_at")
    # A request that uses neither keeps the digest that an earlier release gave it.
    timing = [start_at and start_at.isoformat(), if_busy] if start_at or if_busy != "queue" else []
    if plan is not None:
        timing.append(plan.SerializeToString(deterministic=True).hex())

    # LangGraph's clients give each message an id. The worker sees to it that none replaces an earlier message.
    from_user = _is_from_user(given, {"name"} if plan is None else {"name", "id"})

    new = NewRun(
        caller=caller,
        idempotency_key=idempotency_key,
        request_digest=await aside_if_large(len(text), digest, agent, given, context, thread_id, model, mode, *timing),
        agent=agent,
        input="null" if given is None else text,
        plan=plan,
        thread=request.thread,
        context=None if context is None else request.context_json,
        metadata=None if metadata is None else request.metadata_json,
        thread_id=thread_id or None,
        model=model or None,
        tool_approval_mode=mode,
        webhook=check_url("webhook", request.webhook) if request.webhook else None,
        traceparent=traceparent if _TRACEPARENT.fullmatch(traceparent) else None,
        start_at=start_at,
        if_thread_busy=if_busy,
        objection=await _objection(agents, caller.org_id, agent, model, from_user) if agents else None,
    )
    if agents and plan is not None and not new.objection:
        await check_steering(agents, caller, agent, plan)
    await aside_if_large(len(text), lambda: new.stored_input)  # now, or its whole batch would wait for that
    return new


async def check_steering(agents: Agents, caller: Caller, agent: str, plan: SegmentPlan) -> None:
    action = privileged_part(plan)
    if action and not caller.has(Role.ADMIN) and await agents.is_declared(caller.org_id, agent):
        caller.require(action, Role.ADMIN)


async def _objection(agents: Agents, org_id: str, agent: str, model: str, from_user: bool) -> Refusal | None:
    try:
        declared = await agents.is_declared(org_id, agent, model)
        if declared and not from_user and await agents.is_declared(org_id, agent, model, fresh=True):
            return invalid('this agent takes only user messages: a string, or {"messages": [{"role": "user", ...}]}')
    except Refusal as refusal:
        return refusal
    return None


def _is_from_user(given: Any, optional_keys: set[str]) -> bool:
    """Otherwise a caller could put words in the mouth of the system, the model or a tool."""
    if given is None or isinstance(given, str):
        return True
    messages = given["messages"] if isinstance(given, dict) and given.keys() == {"messages"} else []
    listed = messages if isinstance(messages, list) else [messages]
    return bool(messages) and all(_is_user_message(message, optional_keys) for message in listed)


def _is_user_message(message: object, optional_keys: set[str]) -> bool:
    match message:
        case str():
            return True
        case [role, str()]:
            return role in _USER
        case {"content": str() | list() as content, **others}:
            roles = [others.pop(name) for name in ("role", "type") if name in others]
            from_user = bool(roles) and all(role in _USER for role in roles)
            return (
                from_user
                and others.keys() <= optional_keys
                and (isinstance(content, str) or not any(map(_is_tool_block, content)))
            )
    return False


def _is_tool_block(block: object) -> bool:
    return isinstance(block, dict) and "tool" in str(block.get("type"))

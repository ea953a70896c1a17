"""Turns the protocol's request for a run into a new run, or into the next segment of one that waits."""

import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator
from starlette.exceptions import HTTPException

from runstead.gateway.langgraph.assistants import Preset, resolve_assistant
from runstead.gateway.langgraph.fields import (
    SPLIT,
    Checkpoint,
    Config,
    Names,
    Object,
    Unsupported,
    as_handler_left,
    loaded,
    validated,
)
from runstead.gateway.langgraph.interrupts import decisions_for, has_effects, require_pending
from runstead.gateway.langgraph.request import ProtocolRequest
from runstead.gateway.langgraph.states import show_state
from runstead.gateway.langgraph.streams import StreamMode
from runstead.internal.limits import dump_json, invalid
from runstead.internal.refusals import Code, Refusal
from runstead.v1 import graph_pb2, run_pb2
from runstead.v1 import run_service_pb2 as runs
from runstead.v1.graph_pb2 import GraphOptions
from runstead.v1.segment_service_pb2 import GetSegmentRequest, ListSegmentsRequest, Segment, StartSegmentRequest
from runstead.v1.thread_service_pb2 import THREAD_STATUS_BUSY, GetStateRequest, GetThreadRequest, Thread

_STRATEGIES = {
    "enqueue": runs.IF_THREAD_BUSY_QUEUE,
    "reject": runs.IF_THREAD_BUSY_REFUSE,
    "interrupt": runs.IF_THREAD_BUSY_CANCEL,
    "rollback": runs.IF_THREAD_BUSY_ROLL_BACK,
}
_DURABILITIES = {
    "sync": graph_pb2.DURABILITY_SYNC,
    "async": graph_pb2.DURABILITY_ASYNC,
    "exit": graph_pb2.DURABILITY_EXIT,
}
# A client can see an interrupt in the stream, and answer it, a moment before the run has come to rest.
_PAUSE_PATIENCE_SECONDS = 10
# A `create_run` handler finds these fields of a request in its value, and the others in the value's `kwargs`.
_BESIDE_KWARGS = {"metadata", "multitask_strategy", "if_not_exists", "after_seconds"}


class Command(BaseModel):
    update: Any = None
    goto: Any = None
    resume: Any = None


class RunSettings(BaseModel):
    """What a run and a cron have in common. Fields that the protocol does not know are let through, as it asks."""

    assistant_id: str
    input: Any = None
    metadata: Object = {}
    config: Config = Config()
    context: Object = {}
    interrupt_before: Names = []
    interrupt_after: Names = []
    stream_mode: Annotated[list[StreamMode], SPLIT] = ["values"]
    stream_subgraphs: bool = False
    stream_resumable: bool = False  # every stream is
    multitask_strategy: Literal["enqueue", "reject", "interrupt", "rollback"] = "enqueue"
    durability: Literal["sync", "async", "exit"] | None = None
    checkpoint_during: bool = True
    webhook: str | None = None
    feedback_keys: Unsupported = None
    langsmith_tracer: Unsupported = None
    langsmith_tracing: Unsupported = None


class NewRun(RunSettings):
    command: Command | None = None
    checkpoint: Checkpoint = Checkpoint()
    checkpoint_id: str | None = None
    if_not_exists: Literal["reject", "create"] = "reject"
    after_seconds: Annotated[float, Field(ge=0, le=1e9)] = 0
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["delete", "keep"] = "delete"
    strict_resume: bool = False

    @model_validator(mode="after")
    def _gather(self) -> Self:
        """A checkpoint can be named in three places. A command takes the place of the input.

        Clients send empty parts for those that they mean to leave out. An empty `resume` is an answer, though.
        """
        configurable = self.config.configurable or {}
        named = {name: configurable.pop(name) for name in Checkpoint.model_fields if name in configurable}
        named |= {"checkpoint_id": self.checkpoint_id} if self.checkpoint_id else {}
        self.checkpoint = Checkpoint.model_validate(named | self.checkpoint.model_dump(exclude_defaults=True))
        config = self.config
        config.configurable, config.metadata, config.tags = (
            configurable or None,
            config.metadata or None,
            config.tags or None,
        )
        if self.command:
            self.command.goto = self.command.goto or None
            self.command.update = None if self.command.update in ([], {}) else self.command.update
        if self.command and not self.command.model_dump(exclude_none=True):
            self.command = None
        if self.command:
            self.input = None
        return self


@dataclass(frozen=True)
class PreparedRun:
    """A request that the project's handlers have allowed, as they left it. Nothing has been created yet."""

    body: NewRun
    preset: Preset
    thread_id: str
    thread: Thread | None  # None also if there was no need to look
    thread_options: runs.ThreadOptions
    # Whether the client itself sent a config or a context. If not, a run that is resumed keeps its own.
    is_configured: bool


async def start_run(request: ProtocolRequest, thread_id: str | None, body: NewRun) -> Segment:
    """Without a `thread_id`, the run gets a thread of its own."""
    return await launch_run(request, await prepare_run(request, thread_id, body))


async def prepare_run(
    request: ProtocolRequest, thread_id: str | None, body: NewRun, *, checks_ahead: bool = False
) -> PreparedRun:
    """`checks_ahead` also looks for the agent and the thread, whose absence is otherwise found at the launch."""
    preset = await resolve_assistant(request, body.assistant_id)
    if checks_ahead and body.assistant_id == preset.agent:
        await resolve_assistant(request, preset.assistant_id)
    if checks_ahead:
        _merge_config(preset, body)
    is_configured = bool(body.context or body.config.given().keys() - {"metadata"})
    preset, body, filters = await _authorize_run(request, thread_id, preset, body)

    must_exist = thread_id is not None and body.if_not_exists == "reject"
    is_unlisted = thread_id is None and body.on_completion == "delete"
    asks_to_create = not (must_exist or is_unlisted) and request.identity.has_handler("threads", "create")
    must_look = filters or asks_to_create or checks_ahead or body.input is None
    thread = await find_thread(request, thread_id) if thread_id and must_look else None
    thread_id = thread_id or str(uuid.uuid4())
    if thread and filters:
        await request.require_thread(thread_id, filters)
    if checks_ahead and must_exist and not thread:
        raise HTTPException(404, "there is no thread with that thread_id")

    # The handlers' metadata is what lets the caller find a new thread again.
    metadata = dict(body.metadata) if filters and not thread else {}
    if asks_to_create and not thread:
        value: Object = {"thread_id": thread_id, "metadata": metadata, "if_exists": "do_nothing"}
        await request.authorize("threads", "create", value)
        metadata = value["metadata"] or {}
    metadata_json = dump_json(metadata | {"assistant_id": preset.assistant_id})
    options = runs.ThreadOptions(must_exist=must_exist, is_unlisted=is_unlisted, metadata_json=metadata_json)
    return PreparedRun(body, preset, thread_id, thread, options, is_configured)


async def launch_run(request: ProtocolRequest, prepared: PreparedRun) -> Segment:
    body, thread = prepared.body, prepared.thread
    if thread and body.input is None and (resumed := await _resume(request, thread, prepared)):
        return resumed
    if body.strict_resume and body.command and body.command.resume is not None:
        require_pending(body.command.resume, await _interrupt_ids(request, thread, body.checkpoint) if thread else ())

    creation = describe_run(prepared.preset, body)
    creation.idempotency_key, creation.thread_id = str(uuid.uuid4()), prepared.thread_id
    creation.thread.CopyFrom(prepared.thread_options)
    if body.command:
        creation.graph.command_json = dump_json(body.command.model_dump(exclude_none=True))
    if checkpoint := body.checkpoint.reference():
        creation.graph.checkpoint.CopyFrom(checkpoint)
    if body.after_seconds:
        creation.start_at.FromDatetime(datetime.now(UTC) + timedelta(seconds=body.after_seconds))
    run = (await request.call(request.core.runs.CreateRun, creation)).run
    return Segment(
        segment_id=run.run_id,
        status=run_pb2.RUN_STATUS_QUEUED,
        graph=creation.graph,
        context_json=creation.context_json,
        updated_at=run.created_at,
        **{name: getattr(run, name) for name in ("run_id", "thread_id", "agent", "created_at")},
        **{name: getattr(creation, name) for name in ("input_json", "metadata_json")},
    )


def describe_run(preset: Preset, body: RunSettings) -> runs.CreateRunRequest:
    config, context = _merge_config(preset, body)
    stamp = {"graph_id": preset.agent, "assistant_id": preset.assistant_id}
    metadata = preset.metadata | config.pop("metadata", {}) | body.metadata | stamp
    echoed = body.model_dump(include={"stream_mode", "stream_resumable", "multitask_strategy", "webhook"})
    graph = GraphOptions(
        stream_modes=sorted({mode.removesuffix("-tuple") for mode in body.stream_mode}),
        stream_subgraphs=body.stream_subgraphs,
        interrupt_before=body.interrupt_before,
        interrupt_after=body.interrupt_after,
        config_json=dump_json(config | {"configurable": context | {"assistant_id": preset.assistant_id}}),
        durability=_DURABILITIES.get(
            body.durability or ("" if body.checkpoint_during else "exit"), graph_pb2.DURABILITY_UNSPECIFIED
        ),
        abandons_pause=True,
        client_json=dump_json(echoed),
    )
    return runs.CreateRunRequest(
        agent=preset.agent,
        input_json="" if body.input is None else dump_json(body.input),
        context_json=dump_json(context) if context else "",
        metadata_json=dump_json(metadata),
        if_thread_busy=_STRATEGIES[body.multitask_strategy],
        graph=graph,
        webhook=body.webhook or "",
        thread=runs.ThreadOptions(metadata_json=dump_json({"assistant_id": preset.assistant_id})),
    )


async def find_thread(request: ProtocolRequest, thread_id: str) -> Thread | None:
    try:
        return (await request.call(request.core.threads.GetThread, GetThreadRequest(thread_id=thread_id))).thread
    except Refusal as refusal:
        if refusal.code is not Code.THREAD_NOT_FOUND:
            raise
        return None


def _merge_config(preset: Preset, body: RunSettings) -> tuple[Object, Object]:
    """The config's options and the context, each the request's over the assistant's.

    As on LangGraph's server, a graph finds its context in `configurable` too, and the other way round.
    """
    if body.context and body.config.configurable:
        raise HTTPException(400, "give either context or config.configurable, not both")
    base = validated(Config, preset.config, "the assistant's config")
    return base.options() | body.config.options(), base.values() | preset.context | body.config.values() | body.context


async def _authorize_run(
    request: ProtocolRequest, thread_id: str | None, preset: Preset, body: NewRun
) -> tuple[Preset, NewRun, list[str]]:
    """Shows the handler the run as it would start. Returns that run as the handler left it, and the filters."""
    if not request.identity.has_handler("threads", "create_run"):
        return preset, body, []
    options, shown = _merge_config(preset, body)
    kwargs = body.model_dump(exclude={"assistant_id", "checkpoint_id", *_BESIDE_KWARGS})
    value: Object = body.model_dump(include=_BESIDE_KWARGS) | {
        "thread_id": thread_id,
        "assistant_id": preset.assistant_id,
        "run_id": None,  # a run gets its id when it is created
        "status": "pending",
        "prevent_insert_if_inflight": body.multitask_strategy == "reject",
        "kwargs": kwargs | {"config": options | {"configurable": shown}, "context": shown},
    }
    filters = await request.authorize("threads", "create_run", value)
    fields = {**value["kwargs"], **{name: value[name] for name in _BESIDE_KWARGS}, "assistant_id": body.assistant_id}
    left = as_handler_left(NewRun, {name: one for name, one in fields.items() if one is not None})

    # The handler saw the same values under two names, and what it changed or removed under either counts.
    context, configurable = left.context, left.config.configurable or {}
    changed = {name: one for name, one in configurable.items() if name not in shown or shown[name] != one}
    removed = shown.keys() - configurable.keys()
    left.context = {name: one for name, one in (context | changed).items() if name not in removed}
    left.config.configurable = None
    return replace(preset, config={}, context={}), left, filters


async def _interrupt_ids(request: ProtocolRequest, thread: Thread, checkpoint: Checkpoint) -> list[str]:
    """A state can have interrupts that no run waits at: it may be a copy, an edited one or an earlier one."""
    reading = GetStateRequest(
        thread_id=thread.thread_id, checkpoint_id=checkpoint.checkpoint_id, namespace=checkpoint.checkpoint_ns
    )
    reply = await request.call(request.core.threads.GetState, reading)
    if not reply.HasField("state"):
        return []
    state = show_state(thread.thread_id, reply.state, reply.pending, is_current=not checkpoint.checkpoint_id)
    return [interrupt["id"] for interrupt in state["interrupts"]]


async def _resume(request: ProtocolRequest, thread: Thread, prepared: PreparedRun) -> Segment | None:
    """Go on with the run that waits, so that its approvals and its calls stay its own. None if there is none."""
    body, preset = prepared.body, prepared.preset
    command, checkpoint = body.command or Command(), body.checkpoint
    is_busy = thread.status == THREAD_STATUS_BUSY
    if not thread.current_run_id or thread.agent != preset.agent or (is_busy and command.resume is None):
        return None
    if checkpoint.checkpoint_ns or checkpoint.checkpoint_id not in ("", thread.checkpoint_id):
        return None
    described = describe_run(preset, body)
    if is_busy:
        await _refuse_repeat(request, thread)
    reading = runs.GetRunRequest(run_id=thread.current_run_id, wait_seconds=_PAUSE_PATIENCE_SECONDS)
    run = (await request.call(request.core.runs.GetRun, reading)).run
    if run.status in (run_pb2.RUN_STATUS_QUEUED, run_pb2.RUN_STATUS_RUNNING):
        raise HTTPException(409, "the thread is busy, and has no interrupt to resume")
    if run.status != run_pb2.RUN_STATUS_WAITING_FOR_USER:
        return None

    if steering := command.model_dump(include={"update", "goto"}, exclude_none=True):
        if has_effects(run.pending):
            raise invalid(
                "update and goto cannot go with an approval or an unknown effect; decide it, or cancel the run"
            )
        described.graph.command_json = dump_json(steering)
    if body.after_seconds:
        raise invalid("after_seconds: Runstead does not support this option when a run is resumed")
    if body.webhook and body.webhook != await _webhook_of(request, run.run_id):
        raise invalid("webhook: a resumed run keeps the one that it was created with")
    if not prepared.is_configured:
        described.context_json = described.graph.config_json = ""  # the run keeps its own
    start = StartSegmentRequest(
        run_id=run.run_id,
        segment_id=str(uuid.uuid4()),
        decisions=decisions_for(run.pending, command.resume, strict=body.strict_resume),
        graph=described.graph,
        context_json=described.context_json,
        metadata_json=described.metadata_json,
    )
    return (await request.call(request.core.segments.StartSegment, start)).segment


async def _webhook_of(request: ProtocolRequest, run_id: str) -> object:
    first = await request.call(request.core.segments.GetSegment, GetSegmentRequest(segment_id=run_id))
    return loaded(first.segment.graph.client_json).get("webhook")


async def _refuse_repeat(request: ProtocolRequest, thread: Thread) -> None:
    """A `resume` that comes while an earlier one is at work is a repeat. It must not answer the next question."""
    listing = ListSegmentsRequest(thread_id=thread.thread_id, page_size=1)
    for newest in (await request.call(request.core.segments.ListSegments, listing)).segments:
        if newest.segment_id != newest.run_id and newest.status != run_pb2.RUN_STATUS_WAITING_FOR_USER:
            raise HTTPException(409, f"the interrupt has been resumed already, by the run {newest.segment_id}")

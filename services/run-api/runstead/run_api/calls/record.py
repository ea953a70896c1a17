"""Turns a worker's reports into rows and events. A later report of the same step or call replaces the earlier one."""

import functools
import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from prometheus_client import Histogram

from runstead.internal.enum_names import EnumNames
from runstead.internal.finish_reasons import FINISH_REASON
from runstead.internal.limits import dump_json
from runstead.internal.postgres import bulk_insert
from runstead.internal.v1.commit_pb2 import ModelCallFact
from runstead.run_api.attachments.rows import attachments_of
from runstead.run_api.calls.tables import agent_steps, model_calls, tool_calls, tool_sets
from runstead.run_api.ledger import Change, LockedRun
from runstead.run_api.usage.records import bill
from runstead.v1 import event_pb2 as events
from runstead.v1 import trace_pb2 as trace

CALL_STATUS = EnumNames(trace.CallStatus.DESCRIPTOR)

_STEP = bulk_insert(agent_steps, on_conflict="replace")
_MODEL_CALL = bulk_insert(model_calls, on_conflict="replace")
_TOOL_SET = bulk_insert(tool_sets, on_conflict="skip")
_TOOL_CALL = bulk_insert(tool_calls, on_conflict="replace")

_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_MODEL_SECONDS = Histogram("runstead_model_call_seconds", "How long model calls took.", ["status"], buckets=_BUCKETS)
_TOOL_SECONDS = Histogram("runstead_tool_call_seconds", "How long tool calls took.", ["status"], buckets=_BUCKETS)


def record_step(change: Change, run: LockedRun, step: trace.Step) -> None:
    change.sql.defer(_STEP, **_shared(change, run, step), node=step.node, namespace=step.namespace)
    if step.status == trace.CALL_STATUS_RUNNING:
        change.emit(run, events.StepStarted(step=step.step, node=step.node, namespace=step.namespace))
    else:
        change.emit(
            run, events.StepCompleted(step=step.step, node=step.node, namespace=step.namespace, status=step.status)
        )


def record_model_call(change: Change, run: LockedRun, fact: ModelCallFact) -> None:
    call = fact.call
    tokens: dict[str, Any] = {
        "prompt_tokens": call.prompt_tokens if call.HasField("prompt_tokens") else None,
        "completion_tokens": call.completion_tokens if call.HasField("completion_tokens") else None,
    }
    change.sql.defer(
        _MODEL_CALL,
        **_shared(change, run, call),
        **tokens,
        model_call_id=call.model_call_id,
        model=call.model,
        prompt=dump_json([[span.first, span.last] for span in fact.prompt]),
        completion=fact.completion or None,
        tools_digest=_keep_tools(change, run, fact.tools_json),
        error=call.error or None,
        finish_reason=FINISH_REASON.name(call.finish_reason),
    )
    if call.status == trace.CALL_STATUS_RUNNING:
        change.emit(run, events.ModelStarted(model_call_id=call.model_call_id, model=call.model))
        return
    if call.status == trace.CALL_STATUS_SUCCEEDED:
        ending = {"latency_ms": call.latency_ms, "finish_reason": call.finish_reason, **tokens}
        change.emit(run, events.ModelCompleted(model_call_id=call.model_call_id, **ending))
    else:
        change.emit(run, events.ModelFailed(model_call_id=call.model_call_id, status=call.status))
    bill(change, run, call)
    _time(change, _MODEL_SECONDS, call)


def record_tool_call(change: Change, run: LockedRun, call: trace.ToolCall) -> None:
    attachments = attachments_of(change, run)
    change.sql.defer(
        _TOOL_CALL,
        **_shared(change, run, call),
        call_id=call.call_id,
        tool_call_id=call.tool_call_id or None,
        name=call.name,
        is_effect=call.effect,
        args_json=attachments.keep_json(call.args_json) or None,
        result_json=attachments.keep_json(call.result_json) or None,
        idempotency_key=call.idempotency_key or None,
        error=call.error or None,
    )
    match call.status:
        case trace.CALL_STATUS_RUNNING:
            change.emit(run, events.ToolStarted(call_id=call.call_id, name=call.name))
        case trace.CALL_STATUS_WAITING | trace.CALL_STATUS_UNKNOWN:
            pass  # `run.waiting` will say so
        case trace.CALL_STATUS_SUCCEEDED:
            change.emit(run, events.ToolCompleted(call_id=call.call_id, name=call.name, latency_ms=call.latency_ms))
            _time(change, _TOOL_SECONDS, call)
        case _:
            change.emit(run, events.ToolFailed(call_id=call.call_id, name=call.name, status=call.status))
            _time(change, _TOOL_SECONDS, call)


def _shared(change: Change, run: LockedRun, report: trace.Step | trace.ModelCall | trace.ToolCall) -> dict[str, Any]:
    started = report.started_at
    return {
        "org_id": run.org_id,
        "run_id": run.run_id,
        "attempt": run.attempt,
        "step": report.step,
        "status": CALL_STATUS.name(report.status),
        "started_at": datetime.fromtimestamp(started.seconds + started.nanos / 1e9, UTC)
        if started.seconds
        else change.now,
        "latency_ms": report.latency_ms if report.HasField("latency_ms") else None,
    }


def _keep_tools(change: Change, run: LockedRun, tools_json: str) -> bytes | None:
    if not tools_json:
        return None
    digest = hashlib.blake2b(tools_json.encode(), digest_size=16).digest()
    change.sql.defer(_TOOL_SET, org_id=run.org_id, tools_digest=digest, tools_json=tools_json)
    return digest


def _time(change: Change, histogram: Histogram, call: trace.ModelCall | trace.ToolCall) -> None:
    change.after_commit.append(functools.partial(_observer(histogram, call.status), call.latency_ms / 1000))


@functools.lru_cache
def _observer(histogram: Histogram, status: int) -> Callable[[float], None]:
    return histogram.labels(CALL_STATUS.name(status)).observe

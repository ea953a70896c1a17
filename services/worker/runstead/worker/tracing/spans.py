"""One attempt's tree of spans: the agent, its steps, and their calls."""

import hashlib
import threading
import time
from collections.abc import Mapping

from opentelemetry import context
from opentelemetry.trace import Span, SpanKind, Tracer, set_span_in_context
from opentelemetry.util.types import AttributeValue

from runstead.internal.bus import WORK
from runstead.internal.enum_names import EnumNames
from runstead.internal.finish_reasons import FINISH_REASON
from runstead.internal.tracing import captures_content
from runstead.internal.tracing.spans import mark_failed, parent_from
from runstead.internal.v1.commit_pb2 import Ending, Fact, ManifestFact, ModelCallFact
from runstead.internal.v1.lease_pb2 import Lease
from runstead.v1 import trace_pb2 as trace
from runstead.worker.tracing.content import Transcript
from runstead.worker.tracing.names import finish_reason_name, provider_name

Attributes = Mapping[str, AttributeValue]

_STATUS = EnumNames(trace.CallStatus.DESCRIPTOR)


class AttemptSpans:
    """Facts come from any thread, and may go on coming after the end."""

    def __init__(self, tracer: Tracer, lease: Lease) -> None:
        self._tracer = tracer
        self._lock = threading.Lock()
        # By a step's number, or by a call's id.
        self._open: dict[int | str, Span] = {}
        self._transcript = Transcript() if captures_content() else None
        fence = lease.fence
        self._run: Attributes = {"runstead.org.id": fence.org_id, "runstead.run.id": fence.run_id}
        creator, now = parent_from(lease.traceparent), time.time_ns()
        queue = {**self._run, "messaging.system": "nats", "messaging.destination.name": WORK.subject}
        ready_at = now - round(lease.queued_seconds * 1e9)
        queued = tracer.start_span(f"receive {WORK.subject}", creator, SpanKind.CONSUMER, queue, start_time=ready_at)
        queued.end(now)
        agent: Attributes = {
            **self._run,
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": lease.agent,
            "gen_ai.conversation.id": lease.thread_id,
            "runstead.attempt": fence.attempt,
        }
        self._root = tracer.start_span(f"invoke_agent {lease.agent}", creator, attributes=agent, start_time=now)

    def note(self, fact: Fact) -> None:
        with self._lock:
            match fact.WhichOneof("fact"):
                case "manifest":
                    self._manifest(fact.manifest)
                case _ if not self._root.is_recording():
                    return
                case "step":
                    self._step(fact.step)
                case "model_call":
                    self._model_call(fact.model_call)
                case "tool_call":
                    self._tool_call(fact.tool_call, fact.tool_call.status)
                case "content" if self._transcript:
                    self._transcript.keep(fact.content)

    def start_effect(self, call: trace.ToolCall) -> None:
        self._effect(call, trace.CALL_STATUS_RUNNING)

    def pause_effect(self, call: trace.ToolCall) -> None:
        self._effect(call, trace.CALL_STATUS_WAITING)

    def end(self, ending: Ending | None) -> None:
        """Without an ending, the lease was lost."""
        with self._lock:
            if not self._root.is_recording():
                return
            for key in reversed(list(self._open)):
                self._update(key, trace.CALL_STATUS_ABANDONED)
            outcome = (ending and ending.WhichOneof("ending")) or "lease_lost"
            self._root.set_attribute("runstead.outcome", outcome)
            if ending is None:
                mark_failed(self._root, outcome)
            elif outcome == "failed":
                mark_failed(self._root, ending.failed.code, self._describe(ending.failed.message))
            self._root.end()

    def _manifest(self, manifest: ManifestFact) -> None:
        # The task that reports the manifest goes on to run the graph, whose own spans then join the trace.
        context.attach(set_span_in_context(self._root))
        self._root.set_attributes(
            {
                "gen_ai.agent.version": str(manifest.pin.version),
                "runstead.code.revision": manifest.code_revision,
                "runstead.manifest.fingerprint": hashlib.sha256(manifest.manifest_json.encode()).hexdigest(),
            }
        )

    def _step(self, step: trace.Step) -> None:
        self._span(step.step, f"step {step.node}", step, {"runstead.step": step.step})
        self._update(step.step, step.status)

    def _model_call(self, fact: ModelCallFact) -> None:
        call = fact.call
        provider, model = call.model.split(":", 1) if ":" in call.model else ("unknown", call.model)
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider_name(provider),
            "gen_ai.request.model": model,
        }
        span = self._span(call.model_call_id, f"chat {model}", call, attributes)
        for name, field in (
            ("gen_ai.usage.input_tokens", "prompt_tokens"),
            ("gen_ai.usage.output_tokens", "completion_tokens"),
            ("gen_ai.usage.cache_read.input_tokens", "cached_tokens"),
            ("runstead.cost_usd", "cost_usd"),
        ):
            if call.HasField(field):  # type: ignore[arg-type]
                span.set_attribute(name, getattr(call, field))
        if reason := FINISH_REASON.name(call.finish_reason):
            span.set_attribute("gen_ai.response.finish_reasons", [finish_reason_name(reason)])
        if self._transcript and call.status != trace.CALL_STATUS_RUNNING:
            span.set_attributes(self._transcript.of_model_call(fact))
        self._update(call.model_call_id, call.status, call.error)

    def _effect(self, call: trace.ToolCall, status: trace.CallStatus.ValueType) -> None:
        with self._lock:
            if self._root.is_recording():
                self._tool_call(call, status)

    def _tool_call(self, call: trace.ToolCall, status: trace.CallStatus.ValueType) -> None:
        attributes: Attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.tool_call_id or call.call_id,
            "runstead.effect": call.effect,
        }
        span = self._span(call.call_id, f"execute_tool {call.name}", call, attributes)
        if self._transcript:
            span.set_attributes(self._transcript.of_tool_call(call))
        self._update(call.call_id, status, call.error)

    def _span(
        self, key: int | str, name: str, record: trace.Step | trace.ModelCall | trace.ToolCall, attributes: Attributes
    ) -> Span:
        """Start it, unless it is open."""
        if key not in self._open:
            parent = set_span_in_context(self._open.get(record.step, self._root))
            kind = SpanKind.CLIENT if isinstance(record, trace.ModelCall) else SpanKind.INTERNAL
            self._open[key] = self._tracer.start_span(
                name, parent, kind, {**self._run, **attributes}, start_time=record.started_at.ToNanoseconds()
            )
        return self._open[key]

    def _update(self, key: int | str, status: trace.CallStatus.ValueType, error: str = "") -> None:
        if status == trace.CALL_STATUS_RUNNING:
            return
        span = self._open.pop(key)
        span.set_attribute("runstead.status", _STATUS.name(status) or "")
        if status == trace.CALL_STATUS_FAILED:
            mark_failed(span, "failed", self._describe(error))
        span.end()

    def _describe(self, error: str) -> str | None:
        """An error's text may quote a prompt or an argument."""
        return error if self._transcript else None

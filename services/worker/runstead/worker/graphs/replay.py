"""In a replay no tool is called. A call that the original run made gets its result; any other is told so.

It is the guard of the replay's effects, and intercepts ordinary tools. One that gets past that, say in a thread that
has lost the run's context, is stopped by the recorder, and the replay fails.
"""

import functools
import json
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, Self
from uuid import uuid4

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from runstead.internal.v1.checkpoint_pb2 import RecallToolCallsRequest, RecallToolCallsResponse
from runstead.internal.v1.commit_pb2 import Fact
from runstead.sdk import EffectRejected
from runstead.sdk._guard import Request
from runstead.sdk._tool import returns_more_than_a_result
from runstead.v1.trace_pb2 import CallStatus, ToolCall
from runstead.worker.effects.guard import start_record
from runstead.worker.graphs.private.pregel import OBSERVER
from runstead.worker.graphs.private.tools import INTERCEPTOR, function_of, visible_args
from runstead.worker.graphs.recording import Recorder
from runstead.worker.graphs.recording.tool_calls import OpenToolCall, as_content, is_replayed_as_it_is, recorded_json
from runstead.worker.graphs.tasks import RunningTry
from runstead.worker.runtime.agent import AttemptContext
from runstead.worker.runtime.journal import Journal
from runstead.worker.runtime.outcomes import Failed, Stop

_NOT_PERFORMED = ToolCall(
    status=CallStatus.CALL_STATUS_SKIPPED, error="This is a replay, so the call was not performed."
)
_ANSWERED = (
    CallStatus.CALL_STATUS_SUCCEEDED,
    CallStatus.CALL_STATUS_FAILED,
    CallStatus.CALL_STATUS_REJECTED,
    CallStatus.CALL_STATUS_DENIED,
)


class Replay:
    def __init__(self, recorded: RecallToolCallsResponse, journal: Journal, recorder: Recorder) -> None:
        self._journal = journal
        self._recorder = recorder
        self._lock = threading.Lock()
        self._recorded: defaultdict[tuple[str, str], deque[ToolCall]] = defaultdict(deque)
        for call in recorded.tool_calls:
            if call.status in _ANSWERED:
                self._recorded[_likeness(call.name, call.args_json)].append(call)
        for call in recorded.replayed:
            self._answer(call.name, call.args_json)

    @classmethod
    async def load(cls, attempt: AttemptContext, recorder: Recorder) -> Self:
        request = RecallToolCallsRequest(fence=attempt.lease.fence)
        recorded = await attempt.run_api.call(attempt.run_api.checkpoints.RecallToolCalls, request)
        return cls(recorded, attempt.journal, recorder)

    def intercept_tools(self) -> Self:
        """From now on, in the caller's context."""
        INTERCEPTOR.set(self._intercept)
        return self

    async def call(self, request: Request) -> Any:
        return self.call_blocking(request)

    def call_blocking(self, request: Request) -> Any:
        """Nothing is claimed, and neither the effect nor any of its options is called."""
        caller = OBSERVER.get(None)
        record = start_record(request, self._recorder.step)
        record.call_id = caller.id_hint(request) if isinstance(caller, RunningTry) and caller.task else str(uuid4())
        recorded = self._answer(record.name, record.args_json)
        record.MergeFrom(
            ToolCall(
                status=recorded.status, result_json=recorded.result_json, error=recorded.error or None, latency_ms=0
            )
        )
        self._journal.add(Fact(tool_call=record))
        if recorded.status != CallStatus.CALL_STATUS_SUCCEEDED:
            raise EffectRejected(recorded.error)
        return json.loads(recorded.result_json or "null")

    def _answer(self, name: str, args_json: str) -> ToolCall:
        """How the original's matching call ended. Repeats get its results in order, and then the last again."""
        with self._lock:
            matches = self._recorded[_likeness(name, args_json)]
            return matches.popleft() if len(matches) > 1 else next(iter(matches), _NOT_PERFORMED)

    def _intercept(self, tool: BaseTool, *call: Any) -> Callable[[], Any] | None:
        return None if is_replayed_as_it_is(tool.metadata) else functools.partial(self._stand_in_for, tool, *call)

    def _stand_in_for(self, tool: BaseTool, tool_input: str | dict[str, Any], tool_call_id: str | None) -> Any:
        args = visible_args(tool, tool_input)
        recorded = self._answer(tool.name, recorded_json(args))
        succeeded = recorded.status == CallStatus.CALL_STATUS_SUCCEEDED
        if succeeded and returns_more_than_a_result(tool, function_of(tool)):
            raise Stop(
                Failed("replay_diverged", f"{tool.name} returns a Command or an artifact, which is not in the record")
            )
        if not succeeded and tool_call_id is None:  # there is no model to tell
            raise Stop(
                Failed("replay_diverged", f"a node called {tool.name} in a way that the original has no result for")
            )

        call = OpenToolCall(tool.name, args, tool_call_id, self._recorder.step)
        started = call.fact()
        ended = call.end(recorded.status, error=recorded.error).tool_call
        ended.result_json = recorded.result_json
        self._journal.add(started, Fact(tool_call=ended))

        result = json.loads(recorded.result_json) if recorded.result_json else f"Error: {recorded.error}"
        if tool_call_id is None:
            return result
        status = "success" if succeeded else "error"
        return ToolMessage(as_content(result), tool_call_id=tool_call_id, name=tool.name, status=status)


def _likeness(name: str, args_json: str) -> tuple[str, str]:
    return name, json.dumps(json.loads(args_json or "null"), sort_keys=True)

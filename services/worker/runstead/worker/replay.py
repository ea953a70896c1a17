"""In a replay no tool is called. A call that the original run made gets its result; any other is told so.

Effects ask `Replay.answer` through their guard. For ordinary tools, LangChain's own entry points are wrapped. One that
gets past those, say in a thread that has lost the run's context, is stopped by the recorder, and the replay fails.
"""

import functools
import json
import threading
from collections import defaultdict, deque
from contextvars import ContextVar
from typing import Any, Self

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from runstead.internal.v1.checkpoint_pb2 import RecallToolCallsRequest, RecallToolCallsResponse
from runstead.internal.v1.checkpoint_pb2_grpc import CheckpointServiceStub
from runstead.internal.v1.commit_pb2 import Fact
from runstead.sdk._tool import returns_more_than_a_result
from runstead.v1.trace_pb2 import CallStatus, ToolCall
from runstead.worker.journal import Journal
from runstead.worker.link import Link
from runstead.worker.recording import Recorder
from runstead.worker.recording.tool_calls import OpenToolCall, is_replayed_as_it_is
from runstead.worker.sanitize import bounded_json
from runstead.worker.stops import Fail

_NOT_PERFORMED = ToolCall(
    status=CallStatus.CALL_STATUS_SKIPPED, error="This is a replay, so the call was not performed."
)
_ANSWERED = (
    CallStatus.CALL_STATUS_SUCCEEDED,
    CallStatus.CALL_STATUS_FAILED,
    CallStatus.CALL_STATUS_REJECTED,
    CallStatus.CALL_STATUS_DENIED,
)

REPLAY: ContextVar["Replay"] = ContextVar("runstead_replay")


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
            self.answer(call.name, call.args_json)

    @classmethod
    async def load(cls, link: Link, journal: Journal, recorder: Recorder) -> Self:
        _wrap_ordinary_tools()
        recall = CheckpointServiceStub(link.run_api).RecallToolCalls
        return cls(await link.call(recall, RecallToolCallsRequest(fence=journal.fence)), journal, recorder)

    def answer(self, name: str, args_json: str) -> ToolCall:
        """How the original's matching call ended. Repeats get its results in order, and then the last again."""
        with self._lock:
            matches = self._recorded[_likeness(name, args_json)]
            return matches.popleft() if len(matches) > 1 else next(iter(matches), _NOT_PERFORMED)

    def stand_in_for(self, tool: BaseTool, tool_input: str | dict[str, Any], tool_call_id: str | None) -> Any:
        args = tool._filter_injected_args(tool_input) if isinstance(tool_input, dict) else tool_input
        recorded = self.answer(tool.name, bounded_json(args))
        succeeded = recorded.status == CallStatus.CALL_STATUS_SUCCEEDED
        if succeeded and returns_more_than_a_result(tool):
            raise Fail("replay_diverged", f"{tool.name} returns a Command or an artifact, which is not in the record")
        if not succeeded and tool_call_id is None:  # there is no model to tell
            raise Fail("replay_diverged", f"a node called {tool.name} in a way that the original has no result for")

        call = OpenToolCall(tool.name, args, tool_call_id, self._recorder.step)
        started = call.fact()
        ended = call.end(recorded.status, error=recorded.error).tool_call
        ended.result_json = recorded.result_json
        self._journal.add(started, Fact(tool_call=ended))

        result = json.loads(recorded.result_json) if recorded.result_json else f"Error: {recorded.error}"
        if tool_call_id is None:
            return result
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
        return ToolMessage(text, tool_call_id=tool_call_id, name=tool.name, status="success" if succeeded else "error")


def _likeness(name: str, args_json: str) -> tuple[str, str]:
    return name, json.dumps(json.loads(args_json or "null"), sort_keys=True)


@functools.cache
def _wrap_ordinary_tools() -> None:
    """For the whole process. Outside a replay the wrappers only pass the call on."""
    run, arun = BaseTool.run, BaseTool.arun

    def replay_for(tool: BaseTool) -> Replay | None:
        return None if is_replayed_as_it_is(tool.metadata) else REPLAY.get(None)

    def wrapped_run(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if replay := replay_for(tool):
            return replay.stand_in_for(tool, tool_input, options.get("tool_call_id"))
        return run(tool, tool_input, *args, **options)

    async def wrapped_arun(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if replay := replay_for(tool):
            return replay.stand_in_for(tool, tool_input, options.get("tool_call_id"))
        return await arun(tool, tool_input, *args, **options)

    BaseTool.run, BaseTool.arun = wrapped_run, wrapped_arun  # type: ignore[method-assign, assignment]

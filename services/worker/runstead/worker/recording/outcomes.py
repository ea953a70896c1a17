"""What an exception says about the step or call that it ended."""

from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand

from runstead.v1 import trace_pb2
from runstead.worker.stops import Fail


def status_after(error: BaseException) -> trace_pb2.CallStatus.ValueType:
    if isinstance(error, GraphInterrupt):
        return trace_pb2.CALL_STATUS_WAITING
    if isinstance(error, ParentCommand):
        return trace_pb2.CALL_STATUS_SUCCEEDED
    if isinstance(error, Exception | Fail) and not isinstance(error, GraphBubbleUp):
        return trace_pb2.CALL_STATUS_FAILED
    return trace_pb2.CALL_STATUS_ABANDONED

"""Arguments, cut at every place and sent in pieces of every size."""

import json

import pytest
from langchain_core.messages import AIMessageChunk, message_chunk_to_message
from langchain_core.messages.tool import tool_call_chunk

from runstead.worker.graphs.recording.replies import mend_reply

ARGUMENTS = json.dumps({"amount": 1250, "note": 'a "}" 绿', "lines": [{"id": 9007199254740993}, 1.5e3], "all": False})


def streamed(text, size):
    fragments = [tool_call_chunk(name="refund", args="", id="call", index=0)]
    fragments += [tool_call_chunk(args=text[start : start + size], index=0) for start in range(0, len(text), size)]
    first, *rest = (AIMessageChunk("", tool_call_chunks=[fragment]) for fragment in fragments)
    reply = message_chunk_to_message(first + rest)
    reply.response_metadata["finish_reason"] = "length"
    mend_reply(reply, fragments)
    return reply


@pytest.mark.parametrize("size", [1, 5, 200])
def test_only_the_whole_arguments_make_a_call(size):
    for length in range(len(ARGUMENTS)):
        reply = streamed(ARGUMENTS[:length], size)
        assert (reply.tool_calls, [one["args"] for one in reply.invalid_tool_calls]) == ([], [ARGUMENTS[:length]])
    assert [one["args"] for one in streamed(ARGUMENTS, size).tool_calls] == [json.loads(ARGUMENTS)]

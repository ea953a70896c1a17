"""Gemini's and Bedrock's APIs, as their references describe them, playing the harness's `Turn`s.

A turn's `finish_reason` and `usage` are in the provider's own words. Each of its `errors` is a whole response.
"""

import base64
import json
import re
import struct
import time
import zlib
from collections import defaultdict
from typing import NamedTuple

from runstead._local.standins.server import StandIn
from tests.harness import fresh
from tests.harness.model import Request
from tests.models import anthropic_wire

GEMINI_USAGE = {"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120}
BEDROCK_USAGE = {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120}


class Response(NamedTuple):
    body: dict
    status: int
    headers: dict


class Clouds(StandIn):
    def __init__(self):
        super().__init__()
        self._scripts = {}
        self.requests = defaultdict(list)

    def script(self, *turns, usage=None):
        ticket = fresh("cloud")
        self._scripts[ticket] = [anthropic_wire.as_turn(turn) for turn in turns], usage
        return ticket

    def answer(self, exchange):
        messages = exchange.body.get("contents") or exchange.body["messages"]
        ticket = re.search(r"cloud-[0-9a-f]{12}", json.dumps(messages[0])).group()
        self.requests[ticket].append(Request(exchange.body, exchange.headers, time.monotonic()))
        turns, usage = self._scripts[ticket]
        turn = turns[min(sum(message["role"] != "user" for message in messages), len(turns) - 1)]
        if turn.errors:
            return exchange.reply(*turn.errors.pop(0))
        rewrite, turn.rewrite = turn.rewrite or list, None  # only the first stream is spoilt
        match re.split("[:/]", exchange.path.partition("?")[0])[-1]:
            case "generateContent":
                return exchange.reply(_gemini_response(turn, _gemini_parts(turn, [turn.text]), usage or GEMINI_USAGE))
            case "streamGenerateContent":
                chunks = rewrite(list(_gemini_chunks(turn, usage or GEMINI_USAGE)))
                return exchange.stream(f"data: {json.dumps(chunk)}" for chunk in chunks)
            case "converse":
                return exchange.reply(_converse_response(turn, usage or BEDROCK_USAGE))
            case "converse-stream":
                return _send_events(exchange, rewrite(list(_converse_events(turn, usage or BEDROCK_USAGE))))
            case "invoke-with-response-stream":
                return _send_events(exchange, rewrite(list(_invoke_events(turn))))
        raise AssertionError(f"no such method: {exchange.path}")


def gemini_error(status, name, message, *details):
    return Response({"error": {"code": status, "message": message, "status": name, "details": details}}, status, {})


def gemini_quota(quota_id, retry_delay):
    return gemini_error(
        429,
        "RESOURCE_EXHAUSTED",
        "You exceeded your current quota, please check your plan and billing details.",
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota_id}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": retry_delay},
    )


def bedrock_error(status, name, message="a scripted error"):
    return Response({"message": message}, status, {"x-amzn-ErrorType": name})


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


def _gemini_parts(turn, texts):
    calls = [{"functionCall": {"name": one.name, "args": json.loads(one.arguments)}} for one in turn.calls]
    for first in calls[:1]:
        first["thoughtSignature"] = base64.b64encode(b"signed").decode()
    return [{"text": text} for text in texts if text] + calls


def _gemini_response(turn, parts, usage, *, is_last=True):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    if is_last:
        candidate["finishReason"] = turn.finish_reason or "STOP"
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-2.5-flash"}


def _gemini_chunks(turn, usage):
    """Each has the usage so far. The first counts of the prompt are estimates, which the last corrects."""
    *early, last = _gemini_parts(turn, _halves(turn.text))
    for part in early:
        estimate = usage["promptTokenCount"] + 7
        yield _gemini_response(turn, [part], {"promptTokenCount": estimate, "totalTokenCount": estimate}, is_last=False)
    yield _gemini_response(turn, [last], usage)


def _stop_reason(turn):
    return turn.finish_reason or ("tool_use" if turn.calls else "end_turn")


def _converse_response(turn, usage):
    uses = [
        {"toolUseId": one.id or fresh("use"), "name": one.name, "input": json.loads(one.arguments)}
        for one in turn.calls
    ]
    content = ([{"text": turn.text}] if turn.text else []) + [{"toolUse": use} for use in uses]
    output = {"message": {"role": "assistant", "content": content}}
    return {"output": output, "stopReason": _stop_reason(turn), "usage": usage, "metrics": {"latencyMs": 1}}


def _converse_events(turn, usage):
    yield "messageStart", {"role": "assistant"}
    for text in _halves(turn.text):
        yield "contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": text}}
    for index, one in enumerate(turn.calls, bool(turn.text)):
        use = {"toolUseId": one.id or fresh("use"), "name": one.name}
        yield "contentBlockStart", {"contentBlockIndex": index, "start": {"toolUse": use}}
        for piece in _halves(one.arguments):
            yield "contentBlockDelta", {"contentBlockIndex": index, "delta": {"toolUse": {"input": piece}}}
        yield "contentBlockStop", {"contentBlockIndex": index}
    yield "messageStop", {"stopReason": _stop_reason(turn)}
    yield "metadata", {"usage": usage, "metrics": {"latencyMs": 1}}


def _invoke_events(turn):
    """Anthropic's own events, each wrapped in a chunk. Bedrock adds its counts to the last."""
    for event in anthropic_wire.events(turn, anthropic_wire.USAGE, repeats_usage=False):
        if event["type"] == "message_stop":
            event["amazon-bedrock-invocationMetrics"] = {"inputTokenCount": 100, "outputTokenCount": 20}
        yield "chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}


def _send_events(exchange, events):
    """In Amazon's event stream encoding. An event whose name ends in `Exception` is one."""
    body = b"".join(_event_frame(name, payload) for name, payload in events)
    exchange.send_response(200)
    exchange.send_header("Content-Type", "application/vnd.amazon.eventstream")
    exchange.send_header("Content-Length", str(len(body)))
    exchange.end_headers()
    exchange.wfile.write(body)


def _event_frame(name, payload):
    kind = "exception" if name.endswith("Exception") else "event"
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    string = 7
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH{len(value)}s", len(key), key.encode(), string, len(value), value.encode())
        for key, value in fields.items()
    )
    data = json.dumps(payload).encode()
    return _with_checksum(
        _with_checksum(struct.pack(">II", len(headers) + len(data) + 16, len(headers))) + headers + data
    )


def _with_checksum(data):
    return data + struct.pack(">I", zlib.crc32(data))

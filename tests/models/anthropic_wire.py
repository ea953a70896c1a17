"""Anthropic's Messages API, event by event, playing the harness's `Turn`s."""

import json
import re
from collections import defaultdict

from tests.harness import Call, Turn, fresh

USAGE = {"input_tokens": 100, "output_tokens": 20}


class Claude:
    def __init__(self):
        self._scripts = {}
        self.requests = defaultdict(list)

    def script(self, *turns, usage=USAGE, repeats_usage=False):
        """With `repeats_usage` the closing event counts the prompt again, as newer servers do."""
        ticket = fresh("claude")
        self._scripts[ticket] = [as_turn(turn) for turn in turns], usage, repeats_usage
        return ticket

    def tool_results(self, ticket):
        messages = self.requests[ticket][-1].body["messages"]
        return [block for message in messages for block in _blocks(message, "tool_result")]

    def answer(self, exchange):
        messages = exchange.body["messages"]
        ticket = re.search(r"claude-[0-9a-f]{12}", json.dumps(messages[0])).group()
        self.requests[ticket].append(_Request(exchange))
        if not _calls_are_answered(messages):
            return exchange.reply(error("invalid_request_error", "each tool_use needs one tool_result"), 400)
        turns, usage, repeats_usage = self._scripts[ticket]
        turn = turns[min(sum(message["role"] == "assistant" for message in messages), len(turns) - 1)]
        if turn.errors:
            refusal = turn.errors.pop(0)
            return exchange.reply(error(refusal.code, refusal.message), refusal.status, refusal.headers)
        if not exchange.body.get("stream"):
            return exchange.reply(_message(turn, usage))
        sent = (turn.rewrite or list)(list(events(turn, usage, repeats_usage)))
        turn.rewrite = None
        return exchange.stream(_frames(sent, turn.hold))


class _Request:
    def __init__(self, exchange):
        self.body, self.headers = exchange.body, exchange.headers


def error(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def as_turn(turn):
    if isinstance(turn, Turn):
        return turn
    return Turn(text=turn) if isinstance(turn, str) else Turn(calls=[turn] if isinstance(turn, Call) else turn)


def _frames(events, hold):
    for index, event in enumerate(events):
        yield f"event: {event['type']}\ndata: {json.dumps(event)}"
        if index == 0 and hold:
            yield from ('event: ping\ndata: {"type": "ping"}' for _ in hold.ticks())


def _stop_reason(turn):
    return turn.finish_reason or ("tool_use" if turn.calls else "end_turn")


def _message(turn, usage):
    content = [{"type": "text", "text": turn.text}] if turn.text else []
    for one in turn.calls:
        content.append({"type": "tool_use", "id": one.id, "name": one.name, "input": json.loads(one.arguments)})
    message = {"id": fresh("msg"), "type": "message", "role": "assistant", "model": "scripted", "content": content}
    return message | {"stop_reason": _stop_reason(turn), "stop_sequence": None, "usage": usage}


def events(turn, usage, repeats_usage):
    message = {"id": fresh("msg"), "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": 1}}}
    blocks = [({"type": "text", "text": ""}, "text_delta", "text", turn.text)] if turn.text else []
    for one in turn.calls:
        opening = {"type": "tool_use", "id": one.id or fresh("toolu"), "name": one.name, "input": {}}
        blocks.append((opening, "input_json_delta", "partial_json", one.arguments))
    for index, (opening, kind, field, whole) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        for start in range(0, len(whole), 7):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: whole[start:][:7]}}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": _stop_reason(turn), "stop_sequence": None}
    closing = usage if repeats_usage else {"output_tokens": usage["output_tokens"]}
    yield {"type": "message_delta", "delta": delta, "usage": closing}
    yield {"type": "message_stop"}


def _blocks(message, kind):
    return [] if isinstance(message["content"], str) else [one for one in message["content"] if one["type"] == kind]


def _calls_are_answered(messages):
    asked = []
    for message in messages:
        answered = [block["tool_use_id"] for block in _blocks(message, "tool_result")]
        if sorted(answered) != sorted(asked) or len(set(asked)) < len(asked):
            return False
        asked = [block["id"] for block in _blocks(message, "tool_use")]
    return not asked

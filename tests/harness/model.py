"""A model that plays the conversation which the user's message names."""

import json
import re
import time
from collections import Counter
from dataclasses import dataclass, field

from runstead._local.standins.model import Call, Reply, completion, frames
from runstead._local.standins.server import StandIn
from tests.harness.waiting import Hold, fresh


@dataclass
class HttpError:
    status: int
    headers: dict = field(default_factory=dict)
    code: str | None = None
    message: str = "a scripted error"


@dataclass
class Turn(Reply):
    """`text`, `calls`, `finish_reason` and `usage` (100 and 20 tokens; None reports none), and what goes wrong.

    Broken or cut arguments are `Call("refund_order", '{"amount_cents": 12')`.
    """

    errors: list = field(default_factory=list)  # `HttpError`s or statuses, one for each request before the reply
    hold: Hold | None = None  # a stream stalls after its first chunk, with keep-alive comments
    cut_after: int | None = None  # the first stream is broken off after this many chunks
    rewrite: object = None  # a function from the list of SSE frames to the frames to send instead


@dataclass
class Request:
    body: dict
    headers: object
    at: float


class Model(StandIn):
    def __init__(self):
        super().__init__()
        self.base_url = f"{self.url}/v1"
        self._scripts = {}
        self._requests = {}

    def script(self, *turns):
        """Return the user text that plays these turns: each a text, a `Call`, a list of calls, a `Turn`, or a function
        from the request's body to one of those. The turn is chosen by the replies since that text; the last repeats.
        """
        ticket = fresh("script")
        self._scripts[ticket], self._requests[ticket] = turns, []
        return ticket

    def requests(self, ticket):
        return list(self._requests[ticket])

    def prompts(self, ticket):
        """The messages of each request."""
        return [request.body["messages"] for request in self.requests(ticket)]

    def tool_results(self, ticket):
        """What the tools had told the model by its last request."""
        return [message["content"] for message in self.prompts(ticket)[-1] if message["role"] == "tool"]

    def answer(self, exchange):
        body = exchange.body
        ticket, replies = self._find_script(body["messages"])
        if ticket is None:
            return _refuse(exchange, HttpError(400, message="no user message names a script"))
        self._requests[ticket].append(Request(body, exchange.headers, time.monotonic()))
        if not _calls_are_answered(body["messages"]):
            return _refuse(exchange, HttpError(400, message="each tool call must be followed by its result"))
        turns = self._scripts[ticket]
        turn = _as_turn(turns[min(replies, len(turns) - 1)], body)
        if turn.errors:
            error = turn.errors.pop(0)
            return _refuse(exchange, HttpError(error) if isinstance(error, int) else error)
        if body.get("stream"):
            return exchange.stream(_troubled_frames(body, turn))
        if turn.hold:
            turn.hold.block()
        return exchange.reply(completion(body, turn))

    def _find_script(self, messages):
        replies = 0
        for message in reversed(messages):
            replies += message["role"] == "assistant"
            if message["role"] == "user":
                for ticket in reversed(re.findall(r"script-[0-9a-f]{12}", json.dumps(message["content"]))):
                    if ticket in self._scripts:
                        return ticket, replies
        return None, 0


def _as_turn(turn, body):
    match turn:
        case Turn():
            return turn
        case str():
            return Turn(text=turn)
        case Call():
            return Turn(calls=[turn])
        case list():
            return Turn(calls=turn)
    return _as_turn(turn(body), body)


def _troubled_frames(body, turn):
    cut_after, turn.cut_after = turn.cut_after, None
    for sent, frame in enumerate((turn.rewrite or list)(list(frames(body, turn)))):
        if sent == cut_after:
            raise ConnectionError
        yield frame
        if sent == 0 and turn.hold:
            yield from (": keep-alive" for _ in turn.hold.ticks())


def _refuse(exchange, error):
    exchange.reply(
        {"error": {"message": error.message, "type": error.code, "code": error.code}}, error.status, error.headers
    )


def _calls_are_answered(messages):
    open_calls = Counter()
    for message in messages:
        if message["role"] == "tool":
            open_calls[message["tool_call_id"]] -= 1
        elif any(open_calls.values()):
            return False
        else:
            open_calls.update(call["id"] for call in message.get("tool_calls") or ())
    return not any(open_calls.values())

"""What a test has said is to happen, and what has happened. The worker calls a server in the test's process."""

import threading
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from runstead._local.standins.server import Exchange, StandIn

KillPoint: TypeAlias = Literal["before_intent", "after_intent", "after_effect", "after_result"]
"""In a call of an effect: before and after its intent is recorded, once it has returned, and once that is recorded."""


@dataclass(frozen=True)
class Call:
    """A scripted model's call of a tool."""

    name: str
    args: Mapping[str, Any]


def call(tool: str, /, **args: Any) -> Call:
    """A reply in which the model calls a tool."""
    return Call(tool, args)


Reply: TypeAlias = str | Call | Sequence[str | Call] | Mapping[str, Any] | BaseModel
"""Text, a call, a list of those for one reply, or the value of a structured output."""


@dataclass(frozen=True)
class Effect:
    """One time that an effect's function ran and returned. `args` and `result` are in their JSON form."""

    tool: str
    args: dict[str, Any]
    result: Any
    idempotency_key: str


@dataclass(frozen=True)
class Fault:
    """`tool` is None for any effect."""

    at: KillPoint | Literal["reply"]
    tool: str | None

    def __str__(self) -> str:
        tool = self.tool or "an effect"
        return f"lose a reply of {tool}" if self.at == "reply" else f"kill the worker at {self.at} of {tool}"


class Script:
    def __init__(self, org_id: str = "") -> None:
        self.org_id = org_id
        self.faults: list[Fault] = []
        self.effects: list[Effect] = []
        self._replies: deque[dict[str, Any]] = deque()
        self._given: dict[str, dict[str, Any]] = {}
        self._unanswered: list[str] = []

    def add_reply(self, reply: Reply) -> None:
        is_structured = isinstance(reply, Mapping | BaseModel)
        parts = [] if is_structured else reply if isinstance(reply, list | tuple) else [reply]
        if not all(isinstance(part, str | Call) for part in parts):
            raise TypeError(f"a reply is text, a call(), a list of those, or a structured output; not {reply!r}")
        message = {
            "id": uuid.uuid4().hex[:12],
            "text": "".join(part for part in parts if isinstance(part, str)),
            "calls": [part for part in parts if isinstance(part, Call)],
            "structured": reply if is_structured else None,
        }
        self._replies.append(to_jsonable_python(message))

    def reply_to(self, key: str, last_message: str) -> dict[str, Any] | None:
        if key not in self._given and self._replies:
            self._given[key] = self._replies.popleft()
        elif key not in self._given:
            self._unanswered.append(last_message)
        return self._given.get(key)

    def take_fault(self, at: str, tool: str) -> bool:
        fault = next((one for one in self.faults if one.at == at and one.tool in (None, tool)), None)
        if fault:
            self.faults.remove(fault)
        return fault is not None

    def check_model_was_answered(self) -> None:
        __tracebackhide__ = True
        if self._unanswered:
            last_message, self._unanswered = self._unanswered[0], []
            raise AssertionError(
                f"The model was called after all {len(self._given)} scripted replies were used; add one with "
                f"script_model(). The prompt ended with: {last_message[:500]!r}"
            )

    def check_faults_happened(self) -> None:
        __tracebackhide__ = True
        if self.faults:
            raise AssertionError(f"The test was to {self.faults[0]}, but no run got that far.")


class ScriptServer(StandIn):
    """Answers `runstead.worker.local.testing` from the current test's script."""

    def __init__(self) -> None:
        super().__init__()
        self.script = Script()
        self._lock = threading.Lock()

    def answer(self, exchange: Exchange) -> None:
        question = exchange.body
        # What an earlier test has left running must not use up this one's script.
        script = self.script if question.pop("org_id") in ("", self.script.org_id) else Script()
        answer: object
        with self._lock:
            match exchange.path:
                case "/model":
                    answer = script.reply_to(**question)
                case "/effect":
                    script.effects.append(Effect(**question))
                    answer = script.take_fault("reply", question["tool"])
                case _:
                    answer = script.take_fault(question["point"], question["tool"])
        exchange.reply(answer)

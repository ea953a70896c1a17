"""A conversation as a training example, in the forms that OpenAI's fine-tuning takes."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from runstead.internal.limits import dump_json, parse_json
from runstead.internal.refusals import Refusal

Json = dict[str, Any]
Clean = Callable[[Any], Any]


def chat_example(messages: list[Json], tools: list[Json], clean: Clean) -> Json | None:
    """None if the conversation breaks the format's rules, or its last reply was cut off, filtered or refused."""
    if (tidied := _tidy(messages, clean)) is None or "finish_reason" in messages[-1]:
        return None
    return {"messages": tidied, "tools": tools}


def preference_example(messages: list[Json], tools: list[Json], clean: Clean, correction: str) -> Json | None:
    if (chat := chat_example(messages, tools, clean)) is None:
        return None
    *prompt, given = (
        {name: part for name, part in message.items() if name != "weight"} for message in chat["messages"]
    )
    preferred = {"role": "assistant", "content": clean(correction)}
    if preferred == given:
        return None
    return {"input": {**chat, "messages": prompt}, "preferred_output": [preferred], "non_preferred_output": [given]}


def _tidy(messages: list[Json], clean: Clean) -> list[Json] | None:
    """Calls are renumbered: providers' ids are random, which would hide duplicates, and are not always unique."""
    numbers = itertools.count(1)
    unanswered: defaultdict[str | None, deque[str]] = defaultdict(deque)
    tidied = []
    for message in messages:
        role, calls = message["role"], message.get("tool_calls", ())
        new = {"role": "system" if role == "developer" else role, "content": _clean_text(message["content"], clean)}
        if role == "tool":
            if not unanswered[message.get("tool_call_id")]:
                return None
            new["tool_call_id"] = unanswered[message.get("tool_call_id")].popleft()
        elif any(unanswered.values()) or new["role"] not in ("system", "user", "assistant"):
            return None
        if "finish_reason" in message:
            new["weight"] = 0  # not whole: it stays for the sake of what follows, but is not to be learnt
        for call in calls:
            unanswered[call["id"]].append(call_id := f"call_{next(numbers)}")
            _add_call(new, call_id, call["function"], clean)
        if calls and not new["content"]:
            del new["content"]
        tidied.append(new)
    ends_in_reply = (
        bool(tidied) and tidied[-1]["role"] == "assistant" and any(map(tidied[-1].get, ("content", "tool_calls")))
    )
    return tidied if ends_in_reply and any(message["role"] == "user" for message in tidied) else None


def _add_call(message: Json, call_id: str, function: Json, clean: Clean) -> None:
    try:
        arguments = dump_json(clean(parse_json("arguments", function["arguments"])))
    except Refusal:
        arguments, message["weight"] = "{}", 0  # it stays for the sake of what follows, but is not to be learnt
    call = {"id": call_id, "type": "function", "function": {"name": function["name"], "arguments": arguments}}
    message.setdefault("tool_calls", []).append(call)


def _clean_text(content: str | list[Any], clean: Clean) -> str:
    """Blocks other than text, such as images and reasoning, are left out."""
    if not isinstance(content, str):
        content = "".join(block if isinstance(block, str) else str(block.get("text", "")) for block in content)
    return str(clean(content))

"""A project whose author is at work on it."""

import os
import time
import uuid
from pathlib import Path

import words
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from runstead.sdk import effect

HERE = Path(__file__).parent


def chain(*nodes):
    return StateGraph(dict).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile()


def greet(_):
    import marks

    for name in ("notes.txt", "generated.py", "settings.yaml"):
        (HERE / name).write_text(f"# {uuid.uuid4()}")
    return {"said": f"{words.WORD} {os.environ.get('WHOM', 'world')}{marks.MARK}"}


def hold(_):
    with (HERE / "holding").open("a") as calls:
        calls.write("x")
    while not (HERE / "released").exists():
        time.sleep(0.02)
    return {"first": words.WORD}


def go_on(state):
    return {**state, "then": words.WORD}


@effect(timeout_seconds=1)
def pay(cents: int, stop: bool) -> int:
    """Pay."""
    if stop:
        breakpoint()
    return cents  # a debugger stops here


def settle(state):
    return {"paid": pay.invoke({"cents": 4200, "stop": state["stop_in"] == "effect"}), **state}


async def confirm(state):
    if state["stop_in"] == "node":
        breakpoint()
    return state


def ask(state):
    return {"paid": state["paid"], "answer": interrupt("Done?")}


greeter, slow, debugged = chain(greet), chain(hold, go_on), chain(settle, confirm, ask)

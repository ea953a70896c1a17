"""Graphs and values made from a seed, which must give the same results on Runstead as on LangGraph alone.

A graph is a line of stages. A turn's input has its number, and a stage that fails does so in one turn only.
"""

import functools
import operator
import random
from collections import deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, TypedDict
from uuid import UUID

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.func import task
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.types import Command, Overwrite, Send, interrupt
from pydantic import BaseModel

TURNS = 4


class Level(Enum):
    LOW = 1
    HIGH = "high"


@dataclass
class Pair:
    left: Any
    right: Level


class Price(BaseModel):
    amount: Decimal
    level: Level


def some_value(chance, depth=2):
    number = chance.randrange(1000)
    leaves = [
        None,
        number % 2 == 0,
        number - 500,
        number / 7,
        "é\x00文" * number,
        chance.randbytes(number),
        Decimal(number) / 100,
        UUID(int=number),
        date(2030, 1, 1) + timedelta(number),
        datetime.fromtimestamp(number, UTC),
        timedelta(seconds=number),
        Path(f"a/{number}"),
        {number},
        chance.choice(list(Level)),
        Price(amount=Decimal(number), level=Level.HIGH),
        Document(str(number), metadata={"page": number}),
    ]
    if depth == 0 or chance.random() < 0.4:
        return chance.choice(leaves)
    parts = [some_value(chance, depth - 1) for _ in range(chance.choice([1, 2, 9]))]
    keyed = {f"k{place}": part for place, part in enumerate(parts)}
    return chance.choice([parts, keyed, dict(enumerate(parts)), deque(parts), Pair(parts[0], Level.LOW)])


def merge(old, new):
    return old + [item for item in new if item not in old]


class State(TypedDict, total=False):
    turn: int
    last: Any
    log: Annotated[list, merge]
    named: Annotated[dict, operator.or_]
    marks: Annotated[list, DeltaChannel(lambda old, writes: functools.reduce(merge, writes, old))]
    notes: Annotated[list, add_messages]
    seen: str


class Output(TypedDict):
    seen: str


def writer(name, keys):
    def write(state):
        chance = random.Random(f"{name} {state['turn']}")
        value, key = some_value(chance), chance.choice(keys)
        note = AIMessage(name, id=chance.choice("abc"), additional_kwargs={"number": chance.random()})
        return {key: {"last": value, "named": {name: value}, "notes": [note]}.get(key, [[name, value]])}

    return write


SHARED = ["log", "named", "marks", "notes"]


def asker(name, times):
    def ask(state):
        return {"log": [[name, [interrupt([name, state["turn"], number]) for number in range(times)]]]}

    return ask


class Builder:
    """Each method adds one kind of stage after the nodes in `ends`, and returns the stage's own last nodes."""

    def __init__(self, chance, depth, **schemas):
        self.chance, self.depth = chance, depth
        self.graph = StateGraph(State, **schemas)

    def build(self, length):
        stages = [self.write, self.ask, self.fork, self.send, self.loop, self.call, self.reset, self.fail, self.clash]
        ends = [START]
        for number in range(length):
            stage = self.chance.choice(stages + [self.nest] * 2 * self.depth)
            ends = stage(f"{stage.__name__}{self.depth}{number}", ends)
        return ends

    def add(self, name, node, ends, **options):
        self.graph.add_node(name, node, **options).add_edge(ends if len(ends) > 1 else ends[0], name)
        return [name]

    def write(self, name, ends):
        return self.add(name, writer(name, ["last", *SHARED]), ends)

    def ask(self, name, ends):
        return self.add(name, asker(name, self.chance.choice([1, 2])), ends)

    def fork(self, name, ends):
        ends = self.write(name, ends)
        sides = [self.chance.choice([asker(name + side, 1), writer(name + side, SHARED)]) for side in "ab"]
        longer = self.add(name + "c", writer(name + "c", SHARED), self.add(name + "a", sides[0], ends))
        return [*longer, *self.add(name + "b", sides[1], ends)]

    def send(self, name, ends):
        def work(sent):
            answer = interrupt([name, sent["number"]]) if sent["number"] == asking else None
            return {"log": [[sent["number"], sent["value"], answer]]}

        def fan_out(state):
            return [Send(name + "w", {"number": number, "value": state.get("last")}) for number in range(3)]

        asking = self.chance.randrange(6)
        self.write(name, ends)
        self.graph.add_node(name + "w", work).add_conditional_edges(name, fan_out)
        return self.add(name + "d", writer(name + "d", SHARED), [name + "w"], defer=True)

    def loop(self, name, ends):
        def again(state):
            rounds = state["named"].get(name, 0) + 1
            return Command(update={"named": {name: rounds}}, goto=name if rounds % 3 else name + "e")

        self.add(name, again, ends)
        self.graph.add_node(name + "e", writer(name + "e", SHARED))
        return [name + "e"]

    def call(self, name, ends):
        @task
        def draw(number):
            return some_value(random.Random(number))

        async def gather(state):
            drawn = [await draw(state["turn"] + number) for number in range(2)]
            return {"last": [drawn, interrupt(name)]}

        return self.add(name, gather, ends)

    def reset(self, name, ends):
        key = self.chance.choice(["log", "marks"])
        return self.add(name, lambda state: {key: Overwrite(state.get(key, [])[-1:])}, ends)

    def fail(self, name, ends):
        turn, by_raising = self.chance.randrange(TURNS), self.chance.random() < 0.5

        def fail(state):
            if state["turn"] == turn and by_raising:
                raise ValueError(name)
            return {"notes": [RemoveMessage(id="missing")], "marks": [name]} if state["turn"] == turn else {}

        return self.add(name, fail, ends)

    def clash(self, name, ends):
        turn = self.chance.randrange(TURNS)

        def write(state):
            return {"last": name, "marks": [name]} if state["turn"] == turn else {}

        return [*self.add(name + "a", write, ends), *self.add(name + "b", write, ends)]

    def nest(self, name, ends):
        inner = Builder(self.chance, self.depth - 1)
        inner.build(2)
        return self.add(name, inner.graph.compile(checkpointer=self.chance.choice([None, True])), ends)


def describe(state):
    notes = [(note.id, note.content, note.additional_kwargs) for note in state["notes"]]
    return {"seen": ascii(sorted({**state, "notes": notes, "seen": None}.items()))}


def make(config):
    builder = Builder(random.Random(config["configurable"]["seed"]), depth=2, output_schema=Output)
    builder.add("describe", describe, builder.build(4))
    return builder.graph.add_edge("describe", END)

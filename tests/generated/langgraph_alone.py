"""Runs a program on LangGraph with no Runstead, to check the generator and the model themselves."""

import uuid

from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from runstead._local.generated.programs import SMALL_CENTS, TOOLS
from runstead._local.generated.project.graphs import CURRENT_CALL, Builder
from runstead._local.generated.trial import INPUT


async def calls_made(program, *, pausing):
    """The identity, tool and amount of each call. If `pausing`, a call interrupts where Runstead would ask a person."""
    made, paused, answered = [], set(), set()

    def tool(name):
        def pay(order: str, cents: int) -> str:
            call = CURRENT_CALL.get()
            if pausing and (cents > SMALL_CENTS or call["lose"]) and call["call"] not in answered:
                paused.add(call["call"])
                while True:  # past the answers to earlier questions
                    interrupt("May I?")
            made.append((call["call"], name, cents))
            return "paid"

        return StructuredTool.from_function(pay, name=name, description="Pay.")

    tools = {name: tool(name) for name in TOOLS}
    graph = Builder(program, uuid.uuid4().hex, {True: tools, False: tools}, lambda **_: None).build()
    graph, given = graph.copy({"checkpointer": InMemorySaver()}), INPUT
    for _ in range(100):
        result = await graph.ainvoke(given, {"configurable": {"thread_id": "1"}})
        if not (questions := (result or {}).get("__interrupt__")):
            return made
        answered |= paused
        given = Command(resume={question.id: "go on" for question in questions})
    raise AssertionError("the graph never stops asking")

"""Which saves may be left out or share a commit, and what must survive that."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.func import task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt

from runstead.internal.v1.commit_pb2 import Ending, Fact
from runstead.internal.v1.effect_pb2 import Claim, EffectOutcome
from runstead.worker import journal
from runstead.worker.stops import Fail


class Notes(TypedDict, total=False):
    notes: Annotated[list, operator.add]


class Model(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


@wrap_tool_call
async def watching(request, handler):
    return await handler(request)


def calls(count):
    return [{"type": "tool_call", "name": "look", "args": {}, "id": f"call_{n}"} for n in range(count)]


def agent(look, count=1, **options):
    return create_agent(Model(messages=iter([AIMessage("", tool_calls=calls(count)), "Done."])), [look], **options)


def routed(look):
    builder = StateGraph(MessagesState).add_node("tools", ToolNode([look]))
    builder.add_conditional_edges(START, lambda _: Send("tools", calls(1)))
    return builder.add_conditional_edges("tools", lambda _: END).compile()


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (agent, [True]),
        (lambda look: agent(look, count=2), [False, False]),
        (lambda look: agent(look, middleware=[watching]), [False]),
        (routed, [False]),
    ],
    ids=["alone", "with a sibling", "inside middleware", "before a router"],
)
async def test_a_result_waits_for_its_checkpoint_only_if_nothing_else_could_see_it(hold_run, build, expected):
    answers = []

    @tool
    async def look() -> str:
        """Look."""
        answers.append(run.checkpointer.is_lone_call("look", "call_0"))
        assert not run.checkpointer.is_lone_call("an_effect_that_it_calls", "call_0")
        return "seen"

    run = await hold_run(build(look))
    await run.invoke({"messages": "hi"})
    assert answers == expected


async def test_a_steps_only_task_stores_no_writes_but_a_task_that_it_calls_does(hold_run, monkeypatch):
    monkeypatch.setattr(journal.Journal, "withdraw", lambda *_: None)
    made = []

    @task
    async def draft():
        made.append("draft")
        return "draft"

    async def first(_):
        return {"notes": ["first"]}

    async def second(_):
        return {"notes": [await draft(), interrupt("Send it?")]}

    run = await hold_run(StateGraph(Notes).add_sequence([first, second]).add_edge(START, "first").compile())
    await run.invoke({})
    assert (await run.invoke(Command(resume="yes")))["notes"] == ["first", "draft", "yes"] and made == ["draft"]
    before_first = run.facts("checkpoint")[1].checkpoint_id
    assert before_first not in {write.checkpoint_id for write in run.facts("write")}


@pytest.mark.parametrize("ends_meanwhile", [False, True])
async def test_an_effects_result_outlives_a_checkpoint_that_is_refused_with_it(hold_run, idle_stack, ends_meanwhile):
    run = await hold_run()
    call = {"call_id": "paid", "name": "refund", "args_json": "{}"}
    await run.journal.claim(Claim(call=call, args_digest=b"digest", timeout_seconds=60))
    run.journal.add(Fact(effect=EffectOutcome(call_id="paid", result_json='"done"')))
    run.journal.add(Fact(checkpoint={"checkpoint_id": "\0"}))
    refused = asyncio.create_task(run.journal.commit())
    while not (run.facts("checkpoint") if ends_meanwhile else refused.done()):
        await asyncio.sleep(0)
    await run.journal.end(Ending(failed={"code": "timeout"}))
    with pytest.raises(Fail):
        await refused

    effects = idle_stack.sql("SELECT status FROM run_api.effects WHERE run_id = $1", run.lease.fence.run_id)
    assert [effect["status"] for effect in effects] == ["succeeded"]

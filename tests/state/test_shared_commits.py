"""Which saves may be left out or share a commit, and what must survive that."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from runstead.internal.v1.commit_pb2 import Ending, Fact
from runstead.internal.v1.effect_pb2 import Claim, EffectOutcome
from runstead.worker.runtime import journal
from runstead.worker.runtime.outcomes import Failed
from tests.harness.outcomes import stops_as


class Notes(TypedDict, total=False):
    notes: Annotated[list, operator.add]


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
    with stops_as(Failed):
        await refused

    effects = idle_stack.sql("SELECT status FROM run_api.effects WHERE run_id = $1", run.lease.fence.run_id)
    assert [effect["status"] for effect in effects] == ["succeeded"]

"""What the checkpointer sends, and when it waits."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from runstead.internal.v1.checkpoint_pb2 import ListCheckpointsRequest
from runstead.worker.graphs.state import messages
from runstead.worker.runtime import commits
from runstead.worker.runtime.outcomes import Failed, LeaseLost
from tests.harness import fresh
from tests.harness.outcomes import stops_as


class Notes(TypedDict, total=False):
    notes: Annotated[list, operator.add]
    text: str


def chain(schema, *nodes, **options):
    named = [(f"node_{place}", node) for place, node in enumerate(nodes)]
    return StateGraph(schema).add_sequence(named).add_edge(START, "node_0").compile(**options)


async def reply(state):
    return {"messages": AIMessage(f"reply {len(state['messages'])}")}


async def note(_):
    return {"notes": ["noted"]}


async def test_only_a_checkpoint_between_two_nodes_is_waited_for_and_a_new_thread_is_not_read(hold_run, monkeypatch):
    monkeypatch.setattr(commits, "ROUND_SECONDS", 3600)
    stored_before = []

    async def look(_):
        stored_before.append(len(run.facts("checkpoint")))

    run = await hold_run(chain(Notes, look, look, look))
    await run.invoke({})
    assert stored_before == [0, 3, 4] and len(run.run_api.requests) == 2
    await run.end()
    assert len(run.facts("checkpoint")) == 5


@pytest.mark.parametrize("onward", ["send", "deferred", "join"])
async def test_a_checkpoint_with_work_to_come_is_waited_for(hold_run, monkeypatch, onward):
    monkeypatch.setattr(commits, "ROUND_SECONDS", 3600)

    async def last(_):
        return {"notes": [len(run.facts("checkpoint"))]}

    builder = StateGraph(Notes).add_node(note).add_node(last, defer=onward == "deferred").add_edge(START, "note")
    if onward == "send":
        builder.add_conditional_edges("note", lambda _: [Send("last", {})])
    else:
        builder.add_edge(["note"] if onward == "join" else "note", "last")
    run = await hold_run(builder.compile())
    assert (await run.invoke({}))["notes"] == ["noted", 3]


async def test_a_later_run_stores_only_its_own_messages_and_its_prompt_shares_the_rest(hold_run, monkeypatch):
    graph, thread_id = chain(MessagesState, reply, chain(MessagesState, reply)), fresh("thread")
    first = await hold_run(graph, thread_id=thread_id)
    await first.invoke({"messages": HumanMessage("one")})
    await first.end()

    encoded, encode = [], messages.encode
    monkeypatch.setattr(messages, "encode", lambda message: encoded.append(message.content) or encode(message))
    second = await hold_run(graph, thread_id=thread_id)
    history = (await second.invoke({"messages": HumanMessage("two")}))["messages"]
    spans = second.contents.spans(history)
    await second.end()

    assert [(span.first, span.last) for span in spans] == [(1, 6)]
    assert encoded == ["two", "reply 4", "reply 5"] and len(second.facts("content")) == 3
    assert [sent.namespace for sent in second.run_api.requests if isinstance(sent, ListCheckpointsRequest)] == [""]


async def test_a_message_changed_in_place_is_saved_as_changed_and_earlier_checkpoints_are_not(hold_run):
    async def amend(state):
        state["messages"][0].content[0]["text"] = "redacted"

    run = await hold_run(chain(MessagesState, reply, amend))
    await run.invoke({"messages": HumanMessage([{"type": "text", "text": "secret"}])})
    history = [state.values["messages"][0].text async for state in run.graph.aget_state_history(run.config, limit=2)]
    assert history == ["redacted", "secret"]


async def test_a_large_value_is_stored_once_and_read_in_pages(hold_run):
    documents = [letter * 2_000_000 for letter in "abc"]
    run = await hold_run(chain(Notes, note, note, note))
    await run.invoke({"notes": documents})
    assert (await run.graph.aget_state(run.config)).values["notes"] == [*documents, "noted", "noted", "noted"]
    assert sum(request.ByteSize() for request in run.run_api.requests) < 6_100_000


async def test_a_step_that_adds_too_much_fails_the_run(hold_run):
    run = await hold_run(chain(Notes, lambda _: {"text": "x" * 17_000_000}, note))
    with stops_as(Failed) as failure:
        await run.invoke({})
    assert failure.value.code == "state_too_large"


async def test_nothing_from_the_config_but_the_runs_id_reaches_the_metadata(hold_run):
    run = await hold_run(chain(Notes, note))
    run.config["configurable"]["api_key"] = "sk-secret"
    run.config["metadata"] = {"run_id": "this-run", "password": "secret"}
    await run.invoke({})
    saved = await run.checkpointer.aget_tuple(run.config)
    assert saved.metadata == {"source": "loop", "step": 1, "parents": {}, "run_id": "this-run"}


async def test_a_delta_channel_is_rebuilt_from_a_snapshot_and_the_writes_of_many_pages(hold_run):
    def extend(numbers, batches):
        return numbers + [number for batch in batches for number in batch]

    class Count(TypedDict):
        numbers: Annotated[list, DeltaChannel(extend, snapshot_frequency=1000)]

    async def count(state):
        size = len(state["numbers"])
        return Command(update={"numbers": [size]}, goto="node_0" if size < 109 else ())

    run = await hold_run(chain(Count, count))
    await run.graph.ainvoke({"numbers": [0]}, run.config, durability="async")
    assert (await run.graph.aget_state(run.config)).values["numbers"] == list(range(110))
    assert len(run.run_api.requests) < 150


async def test_an_answer_sent_again_after_a_task_broke_off_does_not_answer_its_next_question(hold_run):
    troubles = [ConnectionError("cut off")]

    async def ask_twice(_):
        first = interrupt("first?")
        if troubles:
            raise troubles.pop()
        return {"notes": [first, interrupt("second?")]}

    run = await hold_run(chain(Notes, ask_twice))
    [question] = (await run.invoke({}))["__interrupt__"]
    with pytest.raises(ConnectionError):
        await run.invoke(Command(resume={question.id: "one"}))
    [question] = (await run.invoke(Command(resume={question.id: "one"})))["__interrupt__"]
    assert question.value == "second?"
    assert (await run.invoke(Command(resume={question.id: "two"})))["notes"] == ["one", "two"]


async def test_any_thread_and_any_loop_may_call_the_checkpointer_and_the_store(hold_run):
    async def remember(_):
        run.store.put(("notes",), "sync", {"on": "a loop"})
        await run.store.aput(("notes",), "async", {"on": "a loop"})
        return {"notes": [item.key for item in await run.store.asearch(("notes",))]}

    async def on_another_loop():
        await run.graph.ainvoke({}, run.config, durability="sync")
        return [sorted(state.values.get("notes", [])) for state in run.graph.get_state_history(run.config)]

    run = await hold_run(chain(Notes, remember))
    assert await asyncio.to_thread(asyncio.run, on_another_loop()) == [["async", "sync"], [], []]


async def test_a_sync_graph_saves_from_its_own_thread(hold_run):
    run = await hold_run(chain(Notes, lambda _: {"text": "done"}))
    await asyncio.to_thread(run.graph.invoke, {}, run.config, durability="sync")
    history = await asyncio.to_thread(lambda: list(run.graph.get_state_history(run.config)))
    assert [state.values.get("text") for state in history] == ["done", None, None]


async def test_a_worker_without_the_lease_reads_nothing(hold_run):
    run = await hold_run(chain(Notes, note))
    await run.end()
    with stops_as(LeaseLost):
        await anext(run.checkpointer.alist(None))

"""Runs, their streams, and what happens when a thread is asked for two things at once."""

import uuid

import pytest
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command

from tests.agent_server.sdk import GO, data_of, refusal_of, say, stall
from tests.harness import call, fresh, until

ALL = {"notes": ["go", "a", "b", "c"]}


def test_a_run_is_created_joined_listed_and_seen_by_the_native_api(client, thread, user):
    run = client.runs.create(thread, "lg_three", input=GO, metadata={"ticket": 7})
    assert client.runs.join(thread, run["run_id"]) == ALL
    [listed] = client.runs.list(thread)
    assert listed == client.runs.get(thread, run["run_id"])
    assert (run["status"], listed["status"], listed["metadata"]["ticket"]) == ("pending", "success", 7)
    assert client.runs.list(thread, status="error") == []
    native = user.run(run["run_id"])
    assert (native["status"], native["thread_id"], native["output"]) == ("succeeded", thread, ALL)

    client.runs.delete(thread, run["run_id"])
    assert client.runs.list(thread) == [] and refusal_of(client.runs.get, thread, run["run_id"])[0] == 404
    assert user.run(run["run_id"])["status"] == "succeeded"


def test_a_run_without_a_thread_leaves_none_unless_asked(client):
    assert client.runs.wait(None, "lg_doubling", input=21) == 42
    assert client.threads.count() == 0
    client.runs.wait(None, "lg_three", input=GO, on_completion="keep")
    assert [thread["values"] for thread in client.threads.search()] == [ALL]


def test_each_mode_streams_what_langgraph_does(client, thread):
    modes = ["values", "updates", "custom", "tasks", "checkpoints", "debug", "events"]
    parts = list(client.runs.stream(thread, "lg_three", input=GO, stream_mode=modes))
    assert parts[0].event == "metadata" and parts[0].data["attempt"] == 1
    assert data_of(parts, "values") == [{"notes": ALL["notes"][:count]} for count in (1, 2, 3, 4)]
    assert data_of(parts, "updates") == [{node: {"notes": [node]}} for node in "abc"]
    assert data_of(parts, "custom") == [{"at": node} for node in "abc"]
    assert [task["name"] for task in data_of(parts, "tasks")] == list("aabbcc")
    assert [one["next"] for one in data_of(parts, "checkpoints")] == [["__start__"], ["a"], ["b"], ["c"], []]
    assert {one["type"] for one in data_of(parts, "debug")} == {"checkpoint", "task", "task_result"}
    assert [one["name"] for one in data_of(parts, "events") if one["event"] == "on_chain_end"][:3] == list("abc")


def test_a_subgraph_streams_under_its_namespace(client, thread):
    parts = list(client.runs.stream(thread, "lg_nesting", input=GO, stream_mode="custom", stream_subgraphs=True))
    [task] = client.threads.get_state(thread)["tasks"]
    assert [(part.event, part.data) for part in parts[1:]] == [
        ("custom", {"at": "a"}),
        (f"custom|inner:{task['id']}", {"at": "b"}),
    ]


def test_tokens_stream_singly_or_as_the_reply_so_far(client, thread, model):
    ticket = model.script(call("refund_blind", order_id=fresh("order"), amount_cents=5), "It is paid now.")
    modes = ["messages-tuple", "messages", "values"]
    parts = list(client.runs.stream(thread, "lg_chat", input=say(ticket), stream_mode=modes))
    *_, asked, result, reply = data_of(parts, "values")[-1]["messages"]
    chunks = [chunk for chunk, _ in data_of(parts, "messages") if chunk["id"] == reply["id"]]
    assert len(chunks) > 1 and "".join(chunk["content"] for chunk in chunks) == reply["content"] == "It is paid now."
    assert {metadata["langgraph_node"] for _, metadata in data_of(parts, "messages")} == {"model", "tools"}
    so_far = {message["id"]: message for [message] in data_of(parts, "messages/partial")}
    assert (so_far[asked["id"]]["tool_calls"], so_far[reply["id"]]["content"]) == (
        asked["tool_calls"],
        reply["content"],
    )
    assert data_of(parts, "messages/complete") == [[result]]


def test_a_stream_is_rejoined_from_any_event_with_no_gap_and_no_repeat(client, thread):
    parts = list(client.runs.stream(thread, "lg_three", input=GO, stream_mode=["values", "custom"]))
    run_id = parts[0].data["run_id"]
    for place, part in enumerate(parts):
        assert list(client.runs.join_stream(thread, run_id, last_event_id=part.id)) == parts[place + 1 :]
    only = client.runs.join_stream(thread, run_id, last_event_id="-1", stream_mode="custom")
    assert list(only) == [part for part in parts if part.event != "values"]
    assert list(client.runs.join_stream(thread, run_id)) == []


def test_each_resume_is_a_run_of_the_protocol_and_all_are_one_native_run(client, thread, user):
    assert client.runs.wait(thread, "lg_asking", input=GO)["__interrupt__"][0]["value"] == "first"
    parts = list(client.runs.stream(thread, "lg_asking", command={"resume": 1, "update": {"notes": ["edit"]}}))
    assert data_of(parts, "values")[-1]["__interrupt__"][0]["value"] == "second"
    done = {"notes": ["go", "a", "edit", "first: 1", "second: 2"]}
    assert client.runs.wait(thread, "lg_asking", command={"resume": 2}) == done

    runs = client.runs.list(thread)
    assert [run["status"] for run in runs] == ["success"] * 3 and runs[1]["run_id"] == parts[0].data["run_id"]
    assert list(client.runs.join_stream(thread, runs[1]["run_id"], last_event_id="-1")) == parts
    assert [run["run_id"] for run in user.read("/runs")["runs"]] == [runs[-1]["run_id"]]
    assert client.runs.wait(thread, "lg_asking", command={"resume": 3}) == done


def test_one_of_two_interrupts_can_be_answered_first(client, thread):
    ids = {one["value"]: one["id"] for one in client.runs.wait(thread, "lg_forked", input=GO)["__interrupt__"]}
    assert refusal_of(client.runs.create, thread, "lg_forked", command={"resume": "which?"})[0] == 400
    half = client.runs.wait(thread, "lg_forked", command={"resume": {ids["left"]: 1}})
    assert half == {"notes": ["go", "left: 1"], "__interrupt__": [{"id": ids["right"], "value": "right"}]}
    assert client.threads.get_state(thread)["next"] == ["right"]
    whole = client.runs.wait(thread, "lg_forked", command={"resume": {ids["right"]: 2}})
    assert whole == {"notes": ["go", "left: 1", "right: 2"]}


def test_breakpoints_stop_a_run_and_no_input_lets_it_go_on(client, thread):
    assert client.runs.wait(thread, "lg_three", input=GO, interrupt_before=["b"]) == {"notes": ["go", "a"]}
    assert client.runs.wait(thread, "lg_three", interrupt_after=["b"]) == {"notes": ["go", "a", "b"]}
    client.threads.update_state(thread, {"notes": ["edit"]})
    assert client.threads.get(thread)["status"] == "interrupted"
    assert client.runs.wait(thread, "lg_three") == {"notes": ["go", "a", "b", "edit", "c"]}


def test_new_input_abandons_an_interrupt(client, thread):
    client.runs.create(thread, "lg_asking", input=GO)
    again = client.runs.wait(thread, "lg_asking", input={"notes": ["again"]})
    assert again["notes"] == ["go", "a", "again", "a"]
    assert client.runs.wait(thread, "lg_asking", input=GO, multitask_strategy="reject")["notes"][-2:] == ["go", "a"]
    assert [run["status"] for run in client.runs.list(thread)] == ["success"] * 3


def test_a_failed_run_is_continued_once_it_is_mended(client, thread):
    parts = list(client.runs.stream(thread, "lg_failing", input=GO))
    assert data_of(parts, "error") == [{"error": "ValueError", "message": "it is broken"}]
    assert client.threads.get(thread)["status"] == "error"
    assert "it is broken" in client.threads.get_state(thread)["tasks"][0]["error"]
    mended = client.runs.wait(thread, "lg_failing", command={"update": {"mended": True}})
    assert mended["notes"] == ["go", "a", "mended"]


@pytest.mark.parametrize(
    ("strategy", "notes", "statuses"),
    [
        ("interrupt", ["first", "a", "go", "a", "awake"], ["success", "interrupted"]),
        ("rollback", ["go", "a", "awake"], ["success"]),
    ],
)
def test_a_second_run_is_refused_or_displaces_the_first(client, thread, strategy, notes, statuses):
    stall(client, thread, notes=["first"])
    assert refusal_of(client.runs.create, thread, "lg_stalling", input=GO, multitask_strategy="reject")[0] == 409
    assert refusal_of(client.threads.update_state, thread, GO)[0] == 409
    second = client.runs.wait(thread, "lg_stalling", input=GO | {"stalls": False}, multitask_strategy=strategy)
    assert (second["notes"], [run["status"] for run in client.runs.list(thread)]) == (notes, statuses)


def test_runs_are_cancelled_by_id_by_status_or_by_hanging_up(client, thread):
    run_id = stall(client, thread)
    queued = client.runs.create(thread, "lg_stalling", input=GO, after_seconds=3600)
    client.runs.cancel_many(status="pending")
    client.runs.cancel(thread, run_id, wait=True)
    assert [run["status"] for run in client.runs.list(thread)] == ["interrupted"] * 2
    assert refusal_of(client.runs.cancel, thread, queued["run_id"])[0] == 404

    parts = client.runs.stream(thread, "lg_stalling", stream_mode="custom", on_disconnect="cancel")
    assert any(part.data == "stalling" for part in parts)
    parts.close()
    until(lambda: client.runs.list(thread)[0]["status"] == "interrupted")


def test_a_graph_gets_its_context_config_and_metadata(client):
    for settings in ({"context": {"tone": "dry"}}, {"config": {"configurable": {"tone": "dry"}}}):
        seen = client.runs.wait(None, "lg_settings", input={}, metadata={"ticket": 7}, **settings)
        assert seen["notes"] == ["dry", "dry", 7]
    with pytest.raises(Exception, match="GraphRecursionError"):
        client.runs.wait(None, "lg_three", input=GO, config={"recursion_limit": 2})


def test_a_threads_stream_has_each_of_its_runs(client, thread):
    first = client.runs.create(thread, "lg_three", input=GO, stream_mode="custom")
    second = client.runs.create(thread, "lg_three", input=GO, stream_mode="updates")
    parts = client.threads.join_stream(thread, last_event_id="-1")
    events = [next(parts) for _ in range(10)]
    assert [part.event for part in events] == [
        *["metadata", *["custom"] * 3, "metadata"],
        *["metadata", *["updates"] * 3, "metadata"],
    ]
    assert [events[n].data for n in (4, 9)] == [
        {"status": "run_done", "run_id": run["run_id"]} for run in (first, second)
    ]
    third = client.runs.create(thread, "lg_three", input=GO)
    assert next(parts).data["run_id"] == third["run_id"]
    assert next(client.threads.join_stream(thread, last_event_id=events[4].id)) == events[5]


def test_an_option_that_is_not_supported_is_refused_by_name(client, thread):
    status, detail = refusal_of(lambda: list(client.runs.stream(thread, "lg_three", input=GO, feedback_keys=["k"])))
    assert status == 422 and "feedback_keys" in detail
    assert "strategy" in refusal_of(client.threads.prune, [thread], strategy="keep_latest")[1]


def test_remote_graph_runs_pauses_and_reads_state(client, thread):
    remote, config = RemoteGraph("lg_asking", sync_client=client), {"configurable": {"thread_id": thread}}
    remote.invoke(GO, config)
    assert remote.get_state(config).next == ("first",)
    remote.invoke(Command(resume=1), config)
    assert remote.invoke(Command(resume=2), config)["notes"] == ["go", "a", "first: 1", "second: 2"]
    assert len(list(remote.get_state_history(config))) == 5


def test_location_alone_brings_a_client_back_to_where_its_stream_began(client, thread):
    http, body = client.http.client, {"assistant_id": "lg_three", "input": GO, "stream_mode": ["values", "updates"]}
    first = http.post(f"/threads/{thread}/runs/stream", json=body)
    assert "event: values" in first.text
    assert http.get(first.headers["location"]).text == first.text.replace(": heartbeat\n\n", "")

    options = {"stream_mode": "updates", "cancel_on_disconnect": "true"}
    narrow = http.get(f"{first.headers['content-location']}/stream", params=options, headers={"last-event-id": "-1"})
    again = http.get(narrow.headers["location"])
    assert "event: updates" in again.text and "event: values" not in again.text
    assert "cancel_on_disconnect=true" in again.headers["location"]


def test_a_config_drops_nulls_and_honours_or_refuses_the_rest(connect, admin):
    client, nulls = connect(admin), {"configurable": None, "metadata": None, "tags": None}
    assistant = client.assistants.create("lg_three", nulls | {"max_concurrency": 2})["assistant_id"]
    for config, most in ((nulls, 2), ({"max_concurrency": 1}, 1)):
        run = client.runs.create(client.threads.create()["thread_id"], assistant, input=GO, config=config | {"a": 1})
        assert client.runs.join(run["thread_id"], run["run_id"]) == ALL
        assert run["kwargs"]["config"] == {"max_concurrency": most, "configurable": {"a": 1, "assistant_id": assistant}}
    assert "config.callbacks" in refusal_of(client.runs.create, None, "lg_three", config={"callbacks": ["x"]})[1]
    assert "config.tags" in refusal_of(client.assistants.create, "lg_three", {"tags": 1})[1]


def test_a_batch_runs_on_its_threads_and_a_bad_item_starts_nothing(client, thread):
    good = {"assistant_id": "lg_three", "thread_id": thread, "input": GO}
    for bad in ({"assistant_id": "nobody"}, {"thread_id": str(uuid.uuid4())}):
        assert refusal_of(client.runs.create_batch, [good, good | bad])[0] == 404
    assert client.runs.list(thread) == []
    assert [run["thread_id"] for run in client.runs.create_batch([good])] == [thread]
    assert client.runs.list(thread, select=["cancel_reason"]) == [{"cancel_reason": None}]


def test_strict_resume_holds_where_no_run_waits(client, thread):
    def resume(thread, answer):
        return client.runs.create(thread, "lg_asking", command={"resume": answer}, strict_resume=True)

    assert client.http.get("/info")["flags"]["strict_resume"] is True
    assert refusal_of(resume, thread, 1) == (400, "no interrupt is pending")
    client.runs.wait(thread, "lg_asking", input=GO)
    copy = client.threads.copy(thread)["thread_id"]
    assert refusal_of(resume, copy, {"0" * 32: 1})[0] == 400
    assert client.runs.join(copy, resume(copy, 1)["run_id"])["notes"][-1] == "first: 1"


def test_failed_runs_are_paged_after_they_are_told_from_timeouts(client, thread):
    older, newer = (client.runs.create(thread, "lg_three", input=GO, config={"recursion_limit": 1}) for _ in range(2))
    until(lambda: len(client.runs.list(thread, status="error")) == 2)
    pages = [client.runs.list(thread, status="error", limit=1, offset=offset) for offset in range(3)]
    assert [[run["run_id"] for run in page] for page in pages] == [[newer["run_id"]], [older["run_id"]], []]
    assert client.runs.list(thread, status="timeout") == []

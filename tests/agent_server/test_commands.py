"""The commands protocol, on the wire and through the Python SDK. `test_javascript.py` has its React hook."""

import contextlib
import json
import uuid

import httpx
import pytest

from runstead.gateway.langgraph.blocks import Replies
from tests.agent_server.sdk import GO, say
from tests.harness import Hold, Turn, call, fresh

ALL = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"]


@pytest.fixture
def thread():
    """Clients of this protocol make an id up, and create no thread."""
    return str(uuid.uuid4())


def send(caller, thread, method, **params):
    return caller.post(f"/langgraph/threads/{thread}/commands", {"id": 7, "method": method, "params": params})


def start(caller, thread, agent, given=GO, **params):
    reply = send(caller, thread, "run.start", assistant_id=agent, input=given, **params).json()
    assert (reply["type"], reply["id"]) == ("success", 7), reply
    return reply


@contextlib.contextmanager
def subscribed(caller, thread, channels=ALL, **options):
    url, body = f"{caller.url}/langgraph/threads/{thread}/stream/events", {"channels": channels, **options}
    with httpx.stream("POST", url, json=body, headers=caller.headers, timeout=60) as response:
        assert response.status_code == 200
        yield (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def to_the_end(events):
    """The events up to the next end or pause of a run."""
    found = []
    for event in events:
        found.append(event)
        if (
            event["method"] == "lifecycle"
            and not event["params"]["namespace"]
            and data(found)[-1]["event"] != "running"
        ):
            return found
    raise AssertionError(f"the stream ended after {found}")


def read(caller, thread, channels=ALL, **options):
    with subscribed(caller, thread, channels, **options) as events:
        return to_the_end(events)


def data(events, method=None):
    return [event["params"]["data"] for event in events if method in (None, event["method"])]


def test_a_subscriber_may_come_before_the_thread_and_gets_every_channel(user, thread):
    with subscribed(user, thread) as stream:
        reply = start(user, thread, "lg_three")
        events = to_the_end(stream)
    names = {"graph_name": "lg_three", "run_id": reply["result"]["run_id"]}
    assert data(events, "lifecycle") == [{"event": "running", **names}, {"event": "completed", **names}]
    assert data(events, "values")[-1] == {"notes": ["go", "a", "b", "c"]}
    assert data(events, "updates") == [{"node": name, "values": {"notes": [name]}} for name in "abc"]
    assert data(events, "custom") == [{"payload": {"at": name}} for name in "abc"]
    assert [task["name"] for task in data(events, "tasks")] == list("aabbcc")
    state = user.read(f"/langgraph/threads/{thread}/state")
    assert data(events[-3:-1]) == [
        {"id": state["checkpoint_id"], "parent_id": state["parent_checkpoint_id"], "source": "loop"},
        state["values"],
    ]


def test_an_event_has_one_seq_for_every_subscriber_and_since_goes_on_from_any(user, thread):
    with subscribed(user, thread) as stream:
        start(user, thread, "lg_asking")
        first = to_the_end(stream)
        barrier = start(user, thread, "lg_asking", "yes")["meta"]["applied_through_seq"]
        second = to_the_end(stream)
    assert data(second, "values")[-1] == {"notes": ["go", "a", "first: yes"]}
    numbers = [event["seq"] for event in first + second]
    assert numbers == sorted(set(numbers)) and first[-1]["seq"] <= barrier < second[0]["seq"] < 2**53
    assert read(user, thread) == read(user, thread, since=barrier) == second
    assert read(user, thread, since=0) == first
    for place in range(0, len(first) - 1, 4):
        assert read(user, thread, since=first[place]["seq"]) == first[place + 1 :]
    assert read(user, thread, ["lifecycle"], since=0) == [first[0], first[-1]]


def test_a_subgraph_has_its_own_lifecycle_and_interrupt_and_can_be_chosen(user, thread):
    start(user, thread, "lg_nesting")
    events = read(user, thread)
    [asked] = [event["params"] for event in events if event["method"] == "input.requested"]
    assert asked["data"]["payload"] == "deep" and asked["namespace"][0].startswith("inner:")
    assert [one["event"] for one in data(events, "lifecycle")] == ["running", "started", "interrupted", "interrupted"]
    outer = read(user, thread, namespaces=[[]], depth=0)
    assert outer == [event for event in events if not event["params"]["namespace"]]

    wrong = send(user, thread, "input.respond", interrupt_id="0" * 32, response="no").json()
    assert (wrong["type"], wrong["error"]) == ("error", "no_such_interrupt")
    answer = {"interrupt_id": asked["data"]["interrupt_id"], "response": "yes"}
    run_id = send(user, thread, "input.respond", responses=[answer]).json()["result"]["run_id"]
    resumed = read(user, thread)
    assert data(resumed, "input.answered") == [{"interrupt_ids": [answer["interrupt_id"]]}]
    assert data(resumed, "values")[-1]["notes"][-1] == "deep: yes" and data(resumed)[-1]["run_id"] == run_id
    assert send(user, thread, "input.respond", **answer).json()["error"] == "no_such_interrupt"

    inner = [event for event in events + resumed if event["params"]["namespace"]]
    with subscribed(user, thread, namespaces=[["inner"]]) as stream:
        assert [next(stream) for _ in inner] == inner


@pytest.mark.parametrize("way", ["command", "native"])
def test_an_approval_is_an_interrupt_that_a_second_person_answers(user, approver, thread, model, payments, way):
    order = fresh("order")
    ticket = model.script(call("refund_order", order_id=order, amount_cents=50_000), "Done.")
    with subscribed(user, thread) as stream:
        run_id = start(user, thread, "lg_chat", say(ticket))["result"]["run_id"]
        [asked] = data(to_the_end(stream), "input.requested")
        assert asked["payload"]["action_requests"][0]["args"] == {"order_id": order, "amount_cents": 50_000}
        answer = {"interrupt_id": asked["interrupt_id"], "response": {"decisions": [{"type": "approve"}]}}
        assert send(user, thread, "input.respond", **answer).status_code == 403
        if way == "command":
            assert send(approver, thread, "input.respond", **answer).json()["type"] == "success"
        else:
            approver.decide(run_id, user.run(run_id)["pending"][0], "approve")
        events = to_the_end(stream)
    assert data(events, "values")[-1]["messages"][-1]["content"] == "Done." and payments.paid(order) == [50_000]
    assert data(events, "tools")[-1]["event"] == "tool-finished"


def test_a_new_message_abandons_an_approval_and_its_end_is_the_next_one_seen(user, thread, model, payments):
    order = fresh("order")
    ticket = model.script(call("refund_order", order_id=order, amount_cents=50_000))
    with subscribed(user, thread) as stream:
        run_id = start(user, thread, "lg_chat", say(ticket))["result"]["run_id"]
        [asking] = data(to_the_end(stream), "values")[-1]["messages"][-1]["tool_calls"]
        dropped = {"type": "tool", "tool_call_id": asking["id"], "content": "Dropped."}
        start(user, thread, "lg_chat", {"messages": [dropped, *say(model.script("Fine."))["messages"]]})
        assert [one["event"] for one in data(to_the_end(stream), "lifecycle")] == ["running", "completed"]
    assert user.run(run_id)["status"] == "cancelled" and payments.paid(order) == []


def test_a_failure_names_its_cause_and_a_cancel_breaks_a_reply_off(user, client, thread, model):
    start(user, thread, "lg_failing")
    assert data(read(user, thread))[-1].items() >= {"event": "failed", "error": "it is broken"}.items()

    thread, hold = str(uuid.uuid4()), Hold()
    reply = start(user, thread, "lg_chat", say(model.script(Turn(text="Never finished.", hold=hold))))
    with subscribed(user, thread, ["messages", "lifecycle"]) as stream:
        assert any(event["params"]["data"]["event"] == "content-block-delta" for event in stream)
        client.runs.cancel(thread, reply["result"]["run_id"])
        assert [one["event"] for one in data(to_the_end(stream))] == ["error", "interrupted"]
    hold.release()


def test_text_that_is_awkward_for_a_stream_arrives_whole(user, thread):
    notes = ["two\n\nlines\u2028", "data: \N{GRINNING FACE}", 2**70]
    start(user, thread, "lg_three", {"notes": notes})
    assert data(read(user, thread), "values")[0] == {"notes": notes}


def test_the_thread_id_in_a_config_is_no_part_of_the_context(user, thread):
    start(user, thread, "lg_settings", {}, config={"configurable": {"thread_id": thread, "tone": "warm"}})
    assert data(read(user, thread), "values")[-1]["notes"][:2] == ["warm", "warm"]


@pytest.mark.parametrize("stranger", ["colleague", "other org"])
def test_a_stranger_sees_and_answers_nothing(stack, org, user, thread, stranger):
    start(user, thread, "lg_asking")
    [asked] = data(read(user, thread), "input.requested")
    other = stack.caller(org if stranger == "colleague" else fresh("org"), "user", subject="other")
    assert send(other, thread, "input.respond", interrupt_id=asked["interrupt_id"], response=1).status_code == 404
    url = f"{other.url}/langgraph/threads/{thread}/stream/events"
    with httpx.stream("POST", url, json={"channels": ALL}, headers=other.headers, timeout=60) as response:
        if stranger == "colleague":
            assert next(response.iter_lines()) == ": heartbeat"
        else:
            start(other, thread, "lg_three")
            assert "lg_three" in next(line for line in response.iter_lines() if line.startswith("data:"))


def test_what_is_not_supported_is_refused_by_name(user, thread):
    assert "'state.fork'" in send(user, thread, "state.fork").json()["message"]
    traced = send(user, thread, "run.start", assistant_id="lg_three", langsmith_tracer={"project_name": "a"}).json()
    assert traced["error"] == "invalid_argument" and traced["message"].startswith("langsmith_tracer: ")
    assert send(user, thread, "run.start").json()["message"] == "assistant_id: Field required"
    events = f"/langgraph/threads/{thread}/stream/events"
    assert user.post(events, {"channels": ["gossip"]}).status_code == 422
    assert "websocket" in user.get(events).json()["detail"]
    assert httpx.post(user.url + events, json={"channels": ALL}).status_code == 401


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_python_sdk_assembles_replies_and_tool_calls(client, model):
    arguments = {"order_id": fresh("order"), "amount_cents": 500}
    ticket = model.script(call("refund_blind", **arguments), "It has been paid in full.")
    with client.threads.stream(assistant_id="lg_chat") as stream:
        stream.run.start(input=say(ticket))
        asking, answer = [message.output for message in stream.messages]
        assert stream.output["messages"][-1]["id"] == answer.id
    assert [(one["name"], one["args"]) for one in asking.tool_calls] == [("refund_blind", arguments)]
    assert answer.text == "It has been paid in full." and answer.usage_metadata["output_tokens"] == 20


def test_a_whole_reply_and_a_providers_pieces_give_the_same_blocks():
    def blocks(*messages):
        replies, shared = Replies(), {"id": "a", "response_metadata": {"model_provider": "anthropic"}}
        events = [one for message in messages for one in replies.translate(shared | message, (), "model")]
        assert (events[0]["event"], events[-1]["event"]) == ("message-start", "message-finish")
        return [event["content"] for event in events if event["event"] == "content-block-finish"]

    def piece(content=(), calls=(), **more):
        return {"type": "AIMessageChunk", "content": list(content), "tool_call_chunks": list(calls), **plain, **more}

    plain, paying = {"additional_kwargs": {}}, {"type": "tool_call", "id": "c", "name": "pay", "args": {"cents": 5}}
    thought, text = {"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "So."}
    calling, nameless = {"type": "tool_call_chunk", "args": "", "index": 2}, {"id": None, "name": None}
    whole = blocks({"type": "ai", "content": [thought, text], "tool_calls": [paying], **plain})
    assert whole == [{"type": "reasoning", "reasoning": "Hm."}, text, paying]
    assert whole == blocks(
        *[piece([thought | {"thinking": part, "index": 0}]) for part in ("H", "m.")],
        *[piece([text | {"text": part, "index": 1}]) for part in ("S", "o.")],
        piece([paying | {"type": "tool_use", "input": {}, "index": 2}], [paying | calling]),
        *[
            piece(
                [{"type": "input_json_delta", "partial_json": part, "index": 2}], [calling | nameless | {"args": part}]
            )
            for part in ('{"cen', 'ts": 5}')
        ],
        piece(chunk_position="last"),
    )


@pytest.mark.parametrize(
    ("origin", "is_allowed"),
    [("http://localhost:3000", True), ("http://127.0.0.1", True), ("http://localhost.example:3000", False)],
)
def test_a_local_stack_lets_local_pages_call_it(user, origin, is_allowed):
    asking = {"origin": origin, "access-control-request-method": "POST", "access-control-request-headers": "x-api-key"}
    allowed = httpx.options(f"{user.url}/langgraph/threads", headers=asking).headers.get("access-control-allow-origin")
    assert allowed == (origin if is_allowed else None)

"""The state may go back, but no payment is made again, and none without its approver."""

import pytest
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command

from tests.agent_server.sdk import data_of, refusal_of, say, stall
from tests.harness import call, fresh


@pytest.fixture
def order():
    return fresh("order")


def refund(order, cents=500, tool="refund_blind"):
    return call(tool, order_id=order, amount_cents=cents)


def start_of_last_turn(client, thread):
    [state] = client.threads.get_history(thread, metadata={"source": "input"}, limit=1)
    return state["checkpoint"]


def test_a_regenerated_turn_pays_nothing_and_a_later_turn_pays_again(client, thread, model, payments, order):
    first = client.runs.wait(thread, "lg_chat", input=say(model.script(refund(order), "Paid.")))
    again = client.runs.wait(thread, "lg_chat", checkpoint=start_of_last_turn(client, thread))
    assert payments.paid(order) == [500] and again["messages"][2]["content"] == first["messages"][2]["content"]

    client.runs.wait(thread, "lg_chat", input=say(model.script(refund(order), "Paid once more.")))
    client.runs.wait(thread, "lg_chat", checkpoint=start_of_last_turn(client, thread))
    assert payments.paid(order) == [500, 500]


def test_a_payment_that_a_branch_left_behind_answers_a_later_turn(client, thread, model, payments, order):
    client.runs.wait(thread, "lg_chat", input=say(model.script("Hello.")))
    greeted = client.threads.get_state(thread)["checkpoint"]
    client.runs.wait(thread, "lg_chat", input=say(model.script(refund(order), "Paid.")))
    client.runs.wait(thread, "lg_chat", input=say(model.script("Let me think.")), checkpoint=greeted)
    client.runs.wait(thread, "lg_chat", input=say(model.script(refund(order), "Paid.")))
    assert payments.paid(order) == [500]


def test_another_amount_on_a_branch_needs_an_approver_who_sees_the_first(
    client, connect, approver, thread, model, payments, order
):
    amounts = iter([500, 600])
    client.runs.wait(thread, "lg_chat", input=say(model.script(lambda _: refund(order, next(amounts)), "Paid.")))
    [asked] = client.runs.wait(thread, "lg_chat", checkpoint=start_of_last_turn(client, thread))["__interrupt__"]
    [action] = asked["value"]["action_requests"]
    assert action["args"]["amount_cents"] == 600 and '"amount_cents":500' in action["description"]
    connect(approver).runs.wait(thread, "lg_chat", command={"resume": {"decisions": [{"type": "approve"}]}})
    assert payments.paid(order) == [500, 600]


@pytest.mark.parametrize("way", ["update", "copy", "goto"])
def test_a_node_that_paid_and_then_asked_does_not_pay_when_it_runs_again(client, thread, payments, order, way):
    agent = "lg_paying_and_asking"
    client.runs.wait(thread, agent, input={"order": order, "cents": 500})
    if way == "update":
        client.threads.update_state(thread, {"notes": ["edit"]}, as_node="__start__")
    elif way == "copy":
        thread = client.threads.copy(thread)["thread_id"]
    command = {"resume": "yes", "goto": "z" if way == "goto" else None}
    assert "yes" in client.runs.wait(thread, agent, command=command)["notes"]
    assert payments.paid(order) == [500]


def program(*steps):
    return {"branches": [{"shape": "node", "steps": steps}]}


def test_a_regenerated_turn_does_not_repeat_a_payment_that_was_undone(client, thread, payments, order):
    client.runs.wait(thread, "waits-program", input=program(["refund", order, 500]))
    start = start_of_last_turn(client, thread)
    client.runs.wait(thread, "waits-program", input=program(["take_back", order, 500]))
    client.runs.wait(thread, "waits-program", checkpoint=start)
    assert payments.paid(order) == [500, -500]
    client.runs.wait(thread, "waits-program", input=program(["refund", order, 500]))
    assert payments.paid(order) == [500, -500, 500]


def test_a_regenerated_turn_gets_the_payment_that_an_approver_changed(
    client, connect, approver, thread, payments, order
):
    client.runs.wait(thread, "waits-program", input=program(["tip", order, 50_000]))
    edit = {"type": "edit", "edited_action": {"name": "tip", "args": {"order_id": order, "cents": 2000}}}
    first = connect(approver).runs.wait(thread, "waits-program", command={"resume": {"decisions": [edit]}})
    again = client.runs.wait(thread, "waits-program", checkpoint=start_of_last_turn(client, thread))
    assert again["got"] == first["got"] and payments.paid(order) == [2000]


def test_a_branched_thread_that_was_erased_pays_for_a_new_turn(client, admin, thread, model, payments, order):
    client.runs.wait(thread, "lg_chat", input=say(model.script(refund(order), "Paid.")))
    client.runs.wait(thread, "lg_chat", checkpoint=start_of_last_turn(client, thread))
    admin.post(f"/threads/{thread}/erase").raise_for_status()
    client.runs.wait(thread, "lg_chat", input=say(model.script(refund(order), "Paid.")))
    assert payments.paid(order) == [500, 500]


def test_a_payment_after_answering_an_old_question_is_counted_in_later_turns(client, thread, payments, order):
    agent = "lg_asking_and_paying"
    client.runs.wait(thread, agent, input={"order": order})
    asked = client.threads.get_state(thread)["checkpoint"]
    client.runs.wait(thread, agent, command={"resume": 500})
    client.runs.wait(thread, agent, command={"resume": 500}, checkpoint=asked)
    assert payments.paid(order) == [500]
    client.runs.wait(thread, agent, input={"order": order})
    client.runs.wait(thread, agent, command={"resume": 500})
    assert payments.paid(order) == [500, 500]


def test_a_rollback_keeps_a_run_that_has_paid(client, thread, payments, order):
    run_id = stall(client, thread, "lg_paying", order=order, cents=500)
    client.runs.cancel(thread, run_id, action="rollback", wait=True)
    assert client.runs.get(thread, run_id)["status"] == "interrupted"
    assert client.runs.wait(thread, "lg_paying", command={"update": {"stalls": False}})["notes"][-1] == "awake"
    assert payments.paid(order) == [500]


@pytest.mark.parametrize(("review", "paid"), [("approve", [50_000]), ("edit", [20_000]), ("reject", [])])
def test_an_approval_is_a_review_by_a_second_person(
    client, connect, approver, auditor, thread, model, payments, order, review, paid
):
    ticket = say(model.script(refund(order, 50_000, "refund_order"), "Done."))
    parts = list(client.runs.stream(thread, "lg_chat", input=ticket, stream_mode=["values", "updates"]))
    [asked] = data_of(parts, "values")[-1]["__interrupt__"]
    assert data_of(parts, "updates")[-1] == {"__interrupt__": [asked]}
    assert (
        client.threads.get_state(thread)["interrupts"] == client.threads.get_history(thread)[0]["interrupts"] == [asked]
    )
    assert asked["value"]["review_configs"] == [
        {"action_name": "refund_order", "allowed_decisions": ["approve", "edit", "reject"]}
    ]

    edited = {"name": "refund_order", "args": {"order_id": order, "amount_cents": 20_000}}
    command = {"resume": {"decisions": [{"type": review, "edited_action": edited}]}}
    assert refusal_of(client.runs.create, thread, "lg_chat", command=command)[0] == 403
    assert refusal_of(client.runs.create, thread, "lg_chat", command={"goto": "__end__"})[0] == 422
    assert refusal_of(connect(approver).runs.create, thread, "lg_chat", command=command, context={"a": 1})[0] == 403
    assert connect(approver).runs.wait(thread, "lg_chat", command=command)["messages"][-1]["content"] == "Done."
    assert payments.paid(order) == paid
    assert [one["decided_by"] for one in auditor.trace(parts[0].data["run_id"])["decisions"]] == ["approver"]


def test_an_unknown_effect_cannot_be_rejected_or_regenerated_away(
    client, connect, approver, thread, model, payments, order
):
    payments.fail(order, 500, paid=True)
    client.runs.wait(thread, "lg_chat", input=say(model.script(refund(order), "Paid.")))
    [asked] = client.runs.wait(thread, "lg_chat", checkpoint=start_of_last_turn(client, thread))["__interrupt__"]
    assert asked["value"]["unknown_effect"]["args"] == {"order_id": order, "amount_cents": 500}
    runs = connect(approver).runs
    assert refusal_of(runs.create, thread, "lg_chat", command={"resume": {"decisions": [{"type": "reject"}]}})[0] == 422
    done = runs.wait(thread, "lg_chat", command={"resume": {"decision": "happened", "value": "receipt 7"}})
    assert done["messages"][2]["content"] == "receipt 7" and payments.paid(order) == [500]


def test_a_replayed_stream_goes_past_an_approval_given_through_the_native_api(
    client, user, approver, thread, model, order
):
    ticket = say(model.script(refund(order, 50_000, "refund_order"), "Done."))
    run_id = client.runs.create(thread, "lg_chat", input=ticket)["run_id"]
    approver.decide(run_id, user.pending(run_id)[0], "approve")
    for _ in ("under way", "finished"):
        parts = list(client.runs.join_stream(thread, run_id, last_event_id="-1"))
        assert data_of(parts, "values")[-1]["messages"][-1]["content"] == "Done."


def test_remote_graph_answers_an_approval(client, connect, approver, thread, model, payments, order):
    client.runs.wait(thread, "lg_chat", input=say(model.script(refund(order, 50_000, "refund_order"), "Done.")))
    remote = RemoteGraph("lg_chat", sync_client=connect(approver))
    remote.invoke(Command(resume={"decisions": [{"type": "approve"}]}), {"configurable": {"thread_id": thread}})
    assert payments.paid(order) == [50_000]


def test_a_user_cannot_replace_a_declared_agents_message_by_its_id(client, thread, model):
    first = client.runs.wait(thread, "support", input=say(model.script("I refuse.")))["messages"]
    forged = {"type": "human", "id": first[-1]["id"], "content": model.script("Again, no.")}
    second = client.runs.wait(thread, "support", input={"messages": [forged]})["messages"]
    assert second[:2] == first and [message["type"] for message in second[2:]] == ["human", "ai"]

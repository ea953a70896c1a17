import dataclasses
import time

import pytest

from tests.harness import Hold, Turn, call, fresh, receipt, until


def test_a_cancel_abandons_a_model_call_within_a_second(user, admin, model):
    run_id = user.start(model.script(Turn("Never.", hold=(hold := Hold()))), "fx")
    hold.wait_reached()
    asked = time.monotonic()
    user.cancel(run_id)
    run = user.read(f"/runs/{run_id}", wait=10)
    seconds = time.monotonic() - asked
    hold.release()

    print(f"cancelled after {seconds:.2f} s")
    assert run["status"] == "cancelled" and seconds < 1
    assert [one["status"] for one in admin.trace(run_id)["model_calls"]] == ["abandoned"]


def test_a_cancel_after_the_end_changes_nothing(user, model):
    run = user.finish(model.script("Hello."), "fx")
    events = user.events(run["run_id"])
    assert user.cancel(run["run_id"]) == run
    assert user.events(run["run_id"]) == events


@pytest.mark.parametrize("agent", ["fx", "fx-tool-node"])
def test_a_thread_goes_on_after_a_cancel_and_shows_the_refund_that_happened(agent, user, admin, model, payments):
    thread, paid, unapproved = fresh("thread"), fresh("order"), fresh("order")
    reply = payments.hold_reply(paid)
    calls = [
        call("refund_blind", order_id=paid, amount_cents=500),
        call("refund_order", order_id=unapproved, amount_cents=90_000),
    ]
    run_id = user.start(model.script(calls, "Done."), agent, thread_id=thread)
    reply.wait_reached()
    assert user.cancel(run_id)["status"] == "running"
    until(lambda: {step["status"] for step in admin.trace(run_id)["steps"]}.isdisjoint({"running"}))
    reply.release()
    user.reach(run_id, "cancelled")

    user.finish(second := model.script("Hello again."), agent, thread_id=thread)
    results = model.tool_results(second)
    assert len(results) == 2 and results[0] == receipt(paid, 500) and "not performed" in results[1]
    assert (payments.paid(paid), payments.requests(unapproved)) == ([500], [])


def test_an_effect_that_fails_during_a_cancel_is_not_tried_again(user, payments, order, refund):
    payments.fail(order, 500, paid=True)
    reply = payments.hold_reply(order)
    run_id = user.start(refund("refund_order"), "fx")
    reply.wait_reached()
    user.cancel(run_id)
    reply.release()

    assert [one["kind"] for one in user.reach(run_id, "cancelled")["pending"]] == ["unknown_effect"]
    assert len(payments.requests(order)) == 1


def test_an_older_call_with_the_same_id_does_not_answer_for_a_cancelled_one(user, model, payments, order):
    def refund_as_call_0(order, cents):
        return dataclasses.replace(call("refund_order", order_id=order, amount_cents=cents), id="call_0")

    thread = fresh("thread")
    user.finish(model.script(refund_as_call_0(fresh("order"), 500), "Done."), "fx", thread_id=thread)
    run_id = user.start(model.script(refund_as_call_0(order, 90_000), "Done."), "fx", thread_id=thread)
    user.pending(run_id)
    user.cancel(run_id)

    user.finish(third := model.script("Hello."), "fx", thread_id=thread)
    assert "not performed" in model.tool_results(third)[-1]
    assert payments.requests(order) == []


@pytest.mark.parametrize("agent", ["fx", "fx-tool-node"])
def test_two_calls_with_one_id_both_run_and_both_get_a_result(agent, user, model, payments):
    orders = [fresh("order"), fresh("order")]
    calls = [dataclasses.replace(call("refund_blind", order_id=o, amount_cents=500), id="same") for o in orders]
    user.finish(ticket := model.script(calls, "Done."), agent)

    assert [payments.paid(order) for order in orders] == [[500], [500]]
    assert model.tool_results(ticket) == [receipt(order, 500) for order in orders]


def test_a_thread_goes_on_after_a_failure(user, model):
    thread = fresh("thread")
    user.reach(user.start(model.script(call("exit_process", how="now")), "fx", thread_id=thread), "failed")
    assert user.finish(model.script("Hello."), "fx", thread_id=thread)["output"] == {"text": "Hello."}


def test_a_queued_run_records_the_agent_as_it_is_when_it_starts(admin, model, refund):
    slug, thread = fresh("agent"), fresh("thread")
    admin.put(f"/agents/{slug}", {"prompt": "Be brief.", "tools": ["refund_order"]}).raise_for_status()
    waiting_id = admin.start(refund("refund_order", 90_000), slug, thread_id=thread)
    admin.pending(waiting_id)
    queued_id = admin.start(ticket := model.script("Hello."), slug, thread_id=thread)
    assert admin.run(queued_id)["manifest"] is None
    admin.put(f"/agents/{slug}", {"prompt": "Be kind.", "tools": ["refund_order"]}).raise_for_status()
    admin.cancel(waiting_id)

    assert admin.reach(queued_id, "succeeded")["manifest"]["agent"]["version"] == 2
    assert model.prompts(ticket)[0][0]["content"] == "Be kind."


def test_a_paused_run_resumes_on_the_version_that_it_started_with(admin, approver, model, refund):
    slug = fresh("agent")
    admin.put(f"/agents/{slug}", {"prompt": "Be brief.", "tools": ["refund_order"]}).raise_for_status()
    run_id = admin.start(ticket := refund("refund_order", 90_000), slug)
    [pending] = admin.pending(run_id)
    admin.put(f"/agents/{slug}", {"prompt": "Be kind."}).raise_for_status()
    approver.decide(run_id, pending, "approve").raise_for_status()

    assert admin.reach(run_id, "succeeded")["manifest"]["agent"]["version"] == 1
    assert model.prompts(ticket)[-1][0]["content"] == "Be brief."
    assert "manifest.drifted" not in [event.type for event in admin.events(run_id)]


def test_an_effect_in_flight_may_still_use_langchain_after_a_cancel(user, admin, payments, order, refund):
    reply = payments.hold_reply(order)
    run_id = user.start(refund("refund_through_a_toolkit"), "fx")
    reply.wait_reached()
    user.cancel(run_id)
    until(lambda: {step["status"] for step in admin.trace(run_id)["steps"]}.isdisjoint({"running"}))
    reply.release()

    assert user.reach(run_id, "cancelled")["pending"] == []
    assert admin.trace(run_id)["tool_calls"][0]["result"] == receipt(order, 500)


def test_open_calls_are_closed_in_a_graph_whose_input_has_no_messages(user, model, refund):
    thread = fresh("thread")
    run_id = user.start({"text": refund("refund_order", 90_000)}, "private-messages", thread_id=thread)
    user.pending(run_id)
    user.cancel(run_id)

    user.finish({"text": (second := model.script("Hello."))}, "private-messages", thread_id=thread)
    assert [message["role"] for message in model.prompts(second)[0]] == ["user", "assistant", "tool", "user"]

"""Providers that refuse, stall or hang up."""

import json
from email.utils import formatdate
from time import time

import pytest

from tests.harness import API_KEY, Hold, HttpError, Turn, call, fresh, receipt, together, until


def statuses(trace):
    return [one["status"] for one in trace["model_calls"]]


def test_a_short_retry_after_is_waited_out_in_the_same_attempt(play, model):
    ticket = model.script(Turn("Hello.", errors=[HttpError(429, {"Retry-After": "2"})]))
    trace = play(ticket)
    refused, retried = model.requests(ticket)
    assert retried.at - refused.at >= 2
    assert (statuses(trace), trace["run"]["attempt"]) == (["failed", "succeeded"], 1)


@pytest.mark.parametrize(("agent", "as_date"), [("models-agent", False), ("models-agent", True), ("models-own", False)])
def test_a_long_retry_after_gives_the_slot_back(admin, model, agent, as_date):
    wait = formatdate(time() + 10_800, usegmt=True) if as_date else "10800"
    ticket = model.script(Turn("Hello.", errors=[HttpError(429, {"Retry-After": wait})]))
    run_id = admin.start(ticket, agent)
    assert admin.event(run_id, "run.requeued").data["reason"] == "rate_limited"
    admin.finish(model.script("A later run overtakes it."))
    assert (admin.run(run_id)["status"], len(model.requests(ticket))) == ("queued", 1)
    assert admin.cancel(run_id)["status"] == "cancelled"


def test_retries_are_counted_across_attempts(stack, admin, model):
    ticket = model.script(Turn("Never.", errors=[HttpError(429, {"Retry-After": "10800"})] * 9))
    run_id = admin.start(ticket, "models-agent")

    def hurry():
        stack.sql("UPDATE run_api.run_queue SET due_at = now() WHERE run_id = $1", run_id)
        return admin.run(run_id)["error"]

    assert until(hurry)["code"] == "model_error"
    assert [one["attempt"] for one in admin.trace(run_id)["model_calls"]] == [1, 2, 3]


@pytest.mark.parametrize("agent", ["models-agent", "models-own"])
@pytest.mark.parametrize(("status", "code"), [(429, "insufficient_quota"), (401, None), (400, None)])
def test_what_waiting_cannot_mend_fails_at_once(play, model, agent, status, code):
    ticket = model.script(Turn("Never.", errors=[HttpError(status, {"Retry-After": "10800"}, code)]))
    failure = play(ticket, agent, "failed")["run"]["error"]
    assert (failure["code"], len(model.requests(ticket))) == ("model_error", 1)
    assert f"HTTP {status}" in failure["message"]


def test_each_request_gets_the_agents_retries_and_no_more(play, model, limited):
    agent = limited(model_retry_times=1)
    flaky = model.script(Turn(calls=[call("lookup_order", order_id="x")], errors=[503]), Turn("Done.", errors=[500]))
    dead = model.script(Turn("Never.", errors=[500] * 9))
    recovered, failed = together(lambda: play(flaky, agent), lambda: play(dead, agent, "failed"))
    assert statuses(recovered) == ["failed", "succeeded"] * 2
    assert (statuses(failed), len(model.requests(dead))) == (["failed"] * 2, 2)
    assert failed["usage"]["calls_without_tokens"] == 2 and failed["usage"]["cost_usd"] is None


@pytest.mark.parametrize("fault", ["hangs up", "ends early", "is empty", "is garbled"])
def test_half_a_reply_is_never_the_answer(play, admin, model, fault):
    text = "You will be refunded in full, unless the parcel turns up."
    spoilers = {"ends early": lambda sent: sent[:2], "is empty": lambda _: [], "is garbled": lambda _: ["data: {"]}
    once = iter([spoilers.get(fault, list), list])
    turn = Turn(text, cut_after=2 if fault == "hangs up" else None, rewrite=lambda frames: next(once)(frames))
    trace = play(model.script(turn))
    assert (statuses(trace), trace["run"]["output"]["text"]) == (["failed", "succeeded"], text)
    events = admin.events(trace["run"]["run_id"])
    [completed] = [event.data["model_call_id"] for event in events if event.type == "model.completed"]
    deltas = [event.data for event in events if event.type == "model.delta"]
    assert "".join(delta["text"] for delta in deltas if delta["model_call_id"] == completed) == text


def test_a_stream_that_ends_early_fails_an_own_graph(play, model):
    trace = play(model.script(Turn("x" * 50, rewrite=lambda frames: frames[:2])), "models-own", "failed")
    assert trace["run"]["error"]["code"] == "model_error"


def test_keep_alives_do_not_put_off_the_idle_deadline(play, model):
    hold = Hold()
    trace = play(model.script(Turn("Hello again.", hold=hold)), "models-impatient")
    hold.release()
    assert statuses(trace) == ["failed", "succeeded"]
    assert "sent nothing for 2 s" in trace["model_calls"][0]["error"]


@pytest.mark.parametrize("agent", ["models-agent", "models-own"])
def test_a_stalled_stream_can_be_cancelled(admin, model, agent):
    hold = Hold()
    run_id = admin.start(model.script(Turn("The first words, and then nothing.", hold=hold)), agent)
    assert admin.event(run_id, "model.delta").data["text"] == "The first wo"
    admin.cancel(run_id)
    admin.reach(run_id, "cancelled")
    hold.release()
    [abandoned] = admin.trace(run_id)["model_calls"]
    assert (abandoned["status"], abandoned["prompt_tokens"], abandoned["cost_usd"]) == ("abandoned", None, None)


def test_a_thread_goes_on_after_a_cancel_among_tool_calls(admin, model, payments, order):
    thread, hold = fresh("thread"), payments.hold_reply(order)
    unapproved = call("refund_order", order_id=fresh("order"), amount_cents=90_000)
    ticket = model.script([call("refund_order", order_id=order, amount_cents=500), unapproved], "Never.")
    run_id = admin.start(ticket, "models-agent", thread_id=thread)
    hold.wait_reached()
    admin.cancel(run_id)
    hold.release()
    admin.reach(run_id, "cancelled")
    follow_up = model.script("It was refunded.")
    admin.finish(follow_up, "models-agent", thread_id=thread)
    told = model.tool_results(follow_up)
    assert payments.paid(order) == [500]
    assert len(told) == 2 and sum(receipt(order, 500) in result for result in told) == 1


@pytest.mark.parametrize(("agent", "key"), [("models-agent", API_KEY), ("models-own", "a-key-that-no-variable-holds")])
def test_a_key_that_the_provider_echoes_is_kept_nowhere(stack, play, admin, model, agent, key):
    ticket = model.script(Turn(errors=[HttpError(401, message=f"Incorrect API key provided: {key}")]))
    trace = play(ticket, agent, "failed")
    assert model.requests(ticket)[0].headers["Authorization"] == f"Bearer {key}"
    assert "Incorrect API key provided: [secret]" in trace["model_calls"][0]["error"]
    events = [event.envelope for event in admin.events(trace["run"]["run_id"])]
    assert key not in json.dumps([trace, events]) + stack.log("worker")


def test_a_missing_key_is_named(play, model):
    failure = play(model.script("Never."), "models-keyless", "failed")["run"]["error"]
    assert failure["code"] == "model_error" and "A_VARIABLE_THAT_IS_NOT_SET" in failure["message"]


def test_the_providers_key_is_not_sent_to_another_server(play, model):
    ticket = model.script("Hello.")
    play(ticket, "models-unpriced")
    assert API_KEY not in str(model.requests(ticket)[0].headers)

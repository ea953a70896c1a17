"""Anthropic's wire format, for declared agents and own graphs."""

import json

import pytest

from tests.harness import API_KEY, Call, Hold, HttpError, Turn, call, fresh, together
from tests.models.anthropic_wire import error

CACHED = {"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200}


@pytest.mark.parametrize("agent", ["models-claude", "models-own-claude"])
@pytest.mark.parametrize("repeats_usage", [False, True])
def test_a_refund_is_streamed_and_counted_once(play, admin, claude, payments, order, agent, repeats_usage):
    refund = Turn("One moment. ", [call("refund_order", order_id=order, amount_cents=1250)])
    trace = play(claude.script(refund, "已退款。 Thank you.", usage=CACHED, repeats_usage=repeats_usage), agent)
    assert (payments.paid(order), trace["run"]["output"]["text"]) == ([1250], "已退款。 Thank you.")
    for one in trace["model_calls"]:
        assert (one["prompt_tokens"], one["completion_tokens"], one["cached_tokens"]) == (1300, 20, 1000)
        assert (one["model"], one["cost_usd"]) == ("anthropic:scripted", "0.00165")
    assert trace["model_calls"][0]["completion"]["tool_calls"][0]["function"]["name"] == "refund_order"
    deltas = [event.data["text"] for event in admin.events(trace["run"]["run_id"]) if event.type == "model.delta"]
    assert "".join(deltas) == "One moment. 已退款。 Thank you."


def test_the_request_is_in_anthropics_form(play, claude):
    ticket = claude.script("Hello.")
    play(ticket, "models-claude")
    [request] = claude.requests[ticket]
    assert API_KEY in str(request.headers) and request.body["max_tokens"] == 1024
    assert request.body["system"] == "You settle refund tickets."
    assert all("input_schema" in tool for tool in request.body["tools"])


def test_arguments_that_were_cut_off_go_back_to_the_model(play, claude, payments, order):
    cut = Call("refund_order", f'{{"order_id": "{order}", "amount_cents": 12')
    ticket = claude.script(Turn(calls=[cut], finish_reason="max_tokens"), "Sorry.")
    play(ticket, "models-claude")
    [result] = claude.tool_results(ticket)
    assert payments.paid(order) == [] and result["is_error"] and "cut off" in result["content"]


def test_two_calls_with_one_id_both_run(play, claude):
    orders = [fresh("order"), fresh("order")]
    ticket = claude.script([Call("lookup_order", json.dumps({"order_id": one}), "same") for one in orders], "Done.")
    play(ticket, "models-claude")
    assert [result["content"].split()[0] for result in claude.tool_results(ticket)] == orders


def test_what_may_pass_is_retried(play, claude):
    hold = Hold()
    faults = [
        Turn("Hello.", errors=[HttpError(529, code="overloaded_error")]),
        Turn("Hello.", rewrite=lambda events: [*events[:3], error("overloaded_error", "Overloaded")]),
        Turn("Hello.", rewrite=lambda events: events[:3]),
        Turn("Hello.", hold=hold),
    ]
    traces = together(*(lambda turn=turn: play(claude.script(turn), "models-claude") for turn in faults))
    hold.release()
    assert [[one["status"] for one in trace["model_calls"]] for trace in traces] == [["failed", "succeeded"]] * 4
    stalled = traces[-1]["model_calls"][0]
    assert (stalled["prompt_tokens"], stalled["completion_tokens"], stalled["cost_usd"]) == (100, None, None)


def test_a_refused_key_fails_at_once(play, claude):
    ticket = claude.script(Turn(errors=[HttpError(401, code="authentication_error", message=f"bad key {API_KEY}")]))
    trace = play(ticket, "models-claude", "failed")
    assert (trace["run"]["error"]["code"], len(claude.requests[ticket])) == ("model_error", 1)
    assert API_KEY not in json.dumps(trace)

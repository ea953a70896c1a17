"""What models get wrong about tools, and what tools give back."""

import json

import pytest

from tests.harness import API_KEY, Call, Turn, call, fresh

OWN = ["models-own", "models-own-sync"]


def cut_refund(order):
    return Call("refund_order", f'{{"order_id": "{order}", "amount_cents": 12')


@pytest.mark.parametrize("finish_reason", ["length", "tool_calls"])
def test_arguments_that_were_cut_off_go_back_to_the_model(play, model, payments, order, finish_reason):
    whole = call("refund_order", order_id=order, amount_cents=1250)
    ticket = model.script(Turn(calls=[cut_refund(order)], finish_reason=finish_reason), whole, "Done.")
    trace = play(ticket)
    assert payments.paid(order) == [1250]
    assert "cut off" in model.tool_results(ticket)[0]
    assert [one["args"]["amount_cents"] for one in trace["tool_calls"]] == [1250]


@pytest.mark.parametrize(
    ("agent", "status"), [*((agent, "succeeded") for agent in OWN), ("models-own-streaming", "failed")]
)
def test_an_own_graph_never_acts_on_arguments_that_were_cut_off(play, model, payments, order, agent, status):
    needs_approval = Call("refund_order", f'{{"order_id": "{order}", "amount_cents": 120000')
    trace = play(model.script([cut_refund(order), needs_approval], "Done."), agent, status)
    assert (payments.paid(order), trace["tool_calls"], trace["decisions"]) == ([], [], [])
    assert status == "succeeded" or trace["run"]["error"]["code"] == "model_error"


def test_a_call_cut_off_before_its_arguments_is_not_a_call_without_any(play, model):
    ticket = model.script(Turn(calls=[Call("break_down", "")], finish_reason="length"), "Done.")
    assert play(ticket)["tool_calls"] == []
    assert "cut off" in model.tool_results(ticket)[0]


def test_a_whole_call_beside_a_broken_one_is_made(play, model, payments, order):
    ticket = model.script([call("lookup_order", order_id=order), cut_refund(order)], "Done.")
    assert [one["name"] for one in play(ticket)["tool_calls"]] == ["lookup_order"]
    assert (len(model.tool_results(ticket)), payments.paid(order)) == (2, [])


def test_each_mistake_is_answered_and_only_the_good_call_runs(play, model, payments, order):
    ticket = model.script(
        Call("refund_order", "{'order_id': oops}"),
        Call("refund_order", f'{{"order_id": "{order}", "amount_cents": NaN}}'),
        Call("refund_order", "[1250]"),
        call("refund_everything"),
        call("refund_order", order_id=order, amount_cents="a lot"),
        call("refund_order", order_id=order, amount_cents=1250),
        "Done.",
    )
    trace = play(ticket)
    assert payments.paid(order) == [1250]
    causes = ["not valid JSON", "not valid JSON", "not a JSON object", "refund_everything", "amount_cents", order]
    assert all(cause in told for cause, told in zip(causes, model.tool_results(ticket), strict=True))
    assert [one["name"] for one in trace["tool_calls"] if one["status"] == "succeeded"] == ["refund_order"]
    for message in model.prompts(ticket)[-1]:
        assert all(isinstance(json.loads(one["function"]["arguments"]), dict) for one in message.get("tool_calls", []))


@pytest.mark.parametrize("agent", ["models-agent", "models-own"])
def test_two_calls_with_one_id_both_run_and_both_get_a_result(play, model, payments, agent):
    orders = [fresh("order"), fresh("order")]
    calls = [Call("refund_order", json.dumps({"order_id": one, "amount_cents": 5}), id="same") for one in orders]
    ticket = model.script(calls, "Done.")
    play(ticket, agent)
    assert [payments.paid(one) for one in orders] == [[5], [5]]
    results = {one["tool_call_id"]: one["content"] for one in model.prompts(ticket)[-1] if one["role"] == "tool"}
    assert len(set(results.values())) == 2


def test_an_agent_without_tools_is_told_so(play, model):
    ticket = model.script(call("lookup_order", order_id="x"), "Hello.")
    assert play(ticket, "models-caching")["run"]["output"]["text"] == "Hello."
    assert "not a valid tool" in model.tool_results(ticket)[0]


@pytest.mark.parametrize("agent", ["models-agent", "models-own"])
def test_numbers_pass_through_a_tool_unchanged(play, model, agent):
    numbers = [7, 9007199254740993]
    ticket = model.script(*(call("echo_number", number=number) for number in numbers), "Done.")
    calls = play(ticket, agent)["tool_calls"]
    expected = [{"number": number, "ratio": 0.1} for number in numbers]
    assert json.dumps([one["args"]["number"] for one in calls]) == json.dumps(numbers)
    assert json.dumps([one["result"] for one in calls]) == json.dumps(expected)
    assert model.tool_results(ticket) == [json.dumps(result) for result in expected]


@pytest.mark.parametrize("agent", ["models-agent", "models-own"])
def test_a_huge_result_is_truncated_with_a_mark_but_an_own_graph_gets_it_whole(play, model, agent):
    ticket = model.script(call("dump_text", code_point=ord("x"), times=5 * 2**20), "Done.")
    [recorded] = play(ticket, agent)["tool_calls"]
    [told] = model.tool_results(ticket)
    kept = recorded["result"]
    assert kept.startswith("<xxx") and "[truncated" in kept[-60:] and len(kept) < 263_000
    assert told == (kept if agent == "models-agent" else f"<{'x' * 5 * 2**20}>")


@pytest.mark.parametrize("agent", ["models-agent", "models-own"])
def test_text_that_cannot_be_stored_is_replaced(play, admin, model, agent):
    calls = [call("dump_text", code_point=point, times=1) for point in (0, 0xD800)]
    ticket = model.script(Turn("a\x00b\ud800", [*calls, call("lookup_order", order_id="\x00\ud800")]), "c\x00d\udfff")
    trace = play(ticket, agent)
    assert model.tool_results(ticket) == ["<\ufffd>", "<\ufffd>", "\ufffd\ufffd was delivered damaged"]
    assert trace["run"]["output"]["text"] == "c\ufffdd\ufffd"
    deltas = [event.data["text"] for event in admin.events(trace["run"]["run_id"]) if event.type == "model.delta"]
    assert "".join(deltas) == "a\ufffdb\ufffdc\ufffdd\ufffd"


def test_a_declared_agents_model_is_told_of_a_tools_exception(play, model):
    ticket = model.script(call("break_down"), "Sorry.")
    [recorded] = play(ticket)["tool_calls"]
    assert (recorded["status"], recorded["error"]) == ("failed", "RuntimeError: bad \ufffd and \ufffd with [secret]")
    assert model.tool_results(ticket) == [f"Error: {recorded['error']}"]


def test_a_tools_exception_is_no_model_error_in_an_own_graph(play, model):
    trace = play(model.script(call("break_down")), "models-own", "failed")
    assert trace["run"]["error"]["code"] == "agent_error"
    assert API_KEY not in json.dumps(trace)

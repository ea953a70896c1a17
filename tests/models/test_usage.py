"""What is recorded of a model call, and what it costs."""

import json
from decimal import Decimal

import pytest

from runstead.worker.models import Prices
from runstead.worker.models.usage import Tokens
from tests.harness import Turn, call, fresh

EVERY_WAY = ["models-agent", "models-own", "models-own-sync", "models-own-streaming"]


def counts(one):
    return one["prompt_tokens"], one["completion_tokens"], one["cached_tokens"]


def with_running_totals(frames):
    """As vLLM's `continuous_usage_stats` does."""
    chunks = [json.loads(frame.removeprefix("data: ")) for frame in frames[:-1]]
    for sent, chunk in enumerate(chunks, 1):
        chunk.setdefault("usage", {"prompt_tokens": 100, "completion_tokens": sent, "total_tokens": 100 + sent})
    return [*(f"data: {json.dumps(chunk)}" for chunk in chunks), frames[-1]]


@pytest.mark.parametrize("agent", EVERY_WAY)
def test_a_call_is_streamed_and_recorded_whole(play, admin, model, agent):
    text = "已为您退款 39.9 元。 " * 20
    ticket = model.script(call("lookup_order", order_id="A-1"), Turn(text, rewrite=with_running_totals))
    trace = play(ticket, agent)
    first, last = trace["model_calls"]
    assert all(request.body["stream"] for request in model.requests(ticket))
    assert [counts(first), counts(last)] == [(100, 20, 0)] * 2
    assert (last["model"], last["cost_usd"], trace["usage"]["cost_usd"]) == ("openai:scripted", "0.14", "0.28")
    assert last["price"] == {"source": "project", "input_per_million": "1000", "output_per_million": "2000"}
    assert [message["role"] for message in last["prompt"]] == ["user", "assistant", "tool"]
    assert first["completion"]["tool_calls"][0]["function"]["name"] == "lookup_order"
    assert last["completion"]["content"] == text and last["latency_ms"] >= 0
    assert [first["step"], trace["tool_calls"][0]["step"], last["step"]] == [1, 2, 3]
    deltas = [event.data for event in admin.events(trace["run"]["run_id"]) if event.type == "model.delta"]
    assert "".join(delta["text"] for delta in deltas) == text
    assert {delta["model_call_id"] for delta in deltas} == {last["model_call_id"]}


def test_a_model_that_does_not_stream_gives_one_delta_and_keeps_its_usage(play, admin):
    trace = play("Hello.", "models-own-fake")
    assert counts(trace["model_calls"][0]) == (7, 3, 0)
    deltas = [event.data["text"] for event in admin.events(trace["run"]["run_id"]) if event.type == "model.delta"]
    assert deltas == ["Made in this process."]


def test_a_summary_is_billed_but_is_not_streamed_as_the_reply(play, admin, model, limited):
    agent, thread = limited(summary_threshold_tokens=50, summary_keep_messages=1), fresh("thread")
    play(model.script("Much talk. " * 50), agent, thread_id=thread)
    trace = play(model.script("The reply."), agent, thread_id=thread)
    assert (len(trace["model_calls"]), trace["usage"]["cost_usd"]) == (2, "0.28")
    deltas = [event.data["text"] for event in admin.events(trace["run"]["run_id"]) if event.type == "model.delta"]
    assert "".join(deltas) == "The reply."


def test_cached_tokens_have_their_own_price(play, model):
    usage = {"prompt_tokens": 1001, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 900}}
    ticket = model.script(Turn("Hello.", usage=usage))
    [recorded] = play(ticket, "models-caching")["model_calls"]
    assert (counts(recorded), recorded["cost_usd"]) == ((1001, 7, 900), "0.0001416")
    assert model.requests(ticket)[0].body["temperature"] == 0.25


def test_a_reply_from_langchains_cache_costs_nothing(play, model):
    ticket = model.script("Hello.")
    trace = play(ticket, "models-own-cached")
    hit = trace["model_calls"][1]
    assert (counts(hit), hit["cost_usd"], hit["price"]) == ((0, 0, 0), "0", {"source": "cache"})
    assert (len(model.requests(ticket)), trace["usage"]["cost_usd"]) == (1, "0.14")


@pytest.mark.parametrize(
    ("spec", "address", "cost"),
    [
        ("azure_ai:gpt-4.1", None, "0.002"),
        ("anthropic-bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0", None, "0.0033"),
        ("google_vertexai:gemini-2.5-flash", None, "0.0003"),
        ("openai:grok-4", "https://api.x.ai/v1", "0.003"),
    ],
)
def test_an_own_graphs_model_is_found_in_the_list_by_any_name_of_its_provider(spec, address, cost):
    metadata = dict(zip(("ls_provider", "ls_model_name"), spec.split(":", 1), strict=True))
    _, tariff = Prices({}).identify(metadata, {"kwargs": {"openai_api_base": address}})
    assert tariff.charge(Tokens(1000, 0))[0] == Decimal(cost)


def test_a_known_model_is_priced_from_the_list(play, model):
    [recorded] = play(model.script("Hello."), "models-listed")["model_calls"]
    price = recorded["price"]
    assert price["source"].startswith("genai-prices ")
    assert (Decimal(price["input_per_million"]), Decimal(price["output_per_million"])) == (Decimal("2.5"), 10)
    assert recorded["cost_usd"] == "0.00045"


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}])
def test_usage_that_was_not_reported_is_unknown(play, model, usage):
    trace = play(model.script(Turn("Hello.", usage=usage)))
    [recorded] = trace["model_calls"]
    assert (*counts(recorded), recorded["cost_usd"], trace["usage"]["cost_usd"]) == (None,) * 5
    assert (trace["usage"]["prompt_tokens"], trace["usage"]["calls_without_tokens"]) == (None, 1)


def test_the_cost_of_a_model_without_a_price_is_unknown(play, model):
    usage = play(model.script("Hello."), "models-unpriced")["usage"]
    assert (usage["prompt_tokens"], usage["cost_usd"], usage["calls_without_cost"]) == (100, None, 1)


def test_a_failed_call_is_billed_for_what_it_reported(play, model):
    trace = play(model.script(Turn("x" * 100, rewrite=with_running_totals, cut_after=3)))
    assert [(one["status"], one["cost_usd"]) for one in trace["model_calls"]] == [
        ("failed", "0.106"),
        ("succeeded", "0.14"),
    ]
    assert trace["usage"]["cost_usd"] == "0.246"


def test_calls_of_parallel_nodes_belong_to_their_own_steps(play, model):
    trace = play({"left": model.script("left"), "right": model.script("right")}, "models-nested")
    steps = {step["step"]: (step["namespace"], step["node"]) for step in trace["steps"]}
    assert sorted(steps.values()) == [("", "both"), ("both", "left"), ("both", "right")]
    assert all(steps[one["step"]][1] == one["completion"]["content"] for one in trace["model_calls"])

"""Each provider, through its own LangChain package and SDK, against a server on loopback.

The packages are slow to import, so only this file's stack has these models. Every client is given its address and a
made-up key, and the SDKs' searches for other credentials are turned off.
"""

import json
import os
from decimal import Decimal

import pytest

from tests.harness import Call, Hold, HttpError, Turn, call, together
from tests.models.cloud_wires import Clouds, bedrock_error, gemini_error, gemini_quota
from tests.models.test_attachments import encoded, photo

CLAUDE_ON_AWS = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
LOOKUP = call("lookup_order", order_id="A-1")
OWN_GRAPH = """
from langchain.chat_models import init_chat_model
from langgraph.func import entrypoint

@entrypoint()
async def ask(given):
    reply = await init_chat_model(given["model"], **given["options"]).ainvoke(given["ticket"])
    return {name: getattr(reply, name) for name in ("content", "tool_calls", "usage_metadata", "response_metadata")}
"""


@pytest.fixture(scope="module")
def clouds():
    with Clouds() as server:
        yield server


@pytest.fixture(scope="module")
def models(model, clouds):
    aws = {"region_name": "us-east-1"}
    return {
        "gpt": {"model": "openai:gpt-4.1", "base_url": model.base_url},
        "azure": {"model": "azure_openai:gpt-4.1", "base_url": model.url, "params": {"api_version": "2024-10-21"}},
        "grok": {"model": "xai:grok-4", "base_url": model.base_url},
        "claude": {"model": "anthropic:claude-sonnet-4-5", "base_url": model.base_url},
        "gemini": {"model": "google_genai:models/gemini-2.5-flash", "base_url": clouds.url, "idle_timeout_seconds": 3},
        "converse": {"model": f"bedrock_converse:{CLAUDE_ON_AWS}", "base_url": clouds.url, "params": aws},
        "bedrock": {"model": f"bedrock:{CLAUDE_ON_AWS}", "base_url": clouds.url, "params": aws},
        "claude-on-aws": {"model": f"anthropic_bedrock:{CLAUDE_ON_AWS}", "params": aws},
    }


@pytest.fixture(scope="module")
def stack(private_stack, models, clouds):
    key = "a-made-up-key"
    env = dict.fromkeys(("AZURE_OPENAI_API_KEY", "XAI_API_KEY", "GOOGLE_API_KEY", "ANTHROPIC_API_KEY"), key) | {
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": key,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": clouds.url,
        "ANTHROPIC_BEDROCK_BASE_URL": clouds.url,
        "GOOGLE_GENAI_USE_VERTEXAI": "false",
        "NO_PROXY": "127.0.0.1",
    }
    agents = {name: {"model": name, "tools": ["lookup_order", "take_photo"]} for name in models}
    extra = {"models": models, "graphs": {"ask": "./ask.py:ask"}, "agents": agents | {"ask": {"graph": "ask"}}}
    project = {"fragments": ["base", "attachments"], "extra": extra, "files": {"ask.py": OWN_GRAPH}}
    with private_stack(**project, env={"worker": env}) as stack:
        yield stack


@pytest.fixture
def script(model, claude, clouds):
    """The server that plays an agent's provider."""
    servers = {"gpt": model, "azure": model, "grok": model, "claude": claude}
    return lambda agent, *turns, **options: servers.get(agent, clouds).script(*turns, **options)


@pytest.fixture
def ask(play, models):
    """Have an own graph make the agent's model itself, and call it."""

    def ask(agent, ticket, status="succeeded", **options):
        entry = models[agent]
        address = {"azure_endpoint" if agent == "azure" else "base_url": entry["base_url"]}
        given = {"model": entry["model"], "options": entry.get("params", {}) | address | options, "ticket": ticket}
        return play(given, "ask", status)

    return ask


def bill(recorded):
    cost = recorded["cost_usd"] and Decimal(recorded["cost_usd"]) * 1_000_000
    return recorded["prompt_tokens"], recorded["completion_tokens"], recorded["cached_tokens"], cost


def statuses(trace):
    return [one["status"] for one in trace["model_calls"]]


def with_fields(**fields):
    """For `rewrite`: adds them to each of OpenAI's chunks."""
    return lambda frames: [frame.replace("data: {", f"data: {json.dumps(fields)[:-1]}, ", 1) for frame in frames]


# The dollars for a million tokens of prompt and of completion, on each provider's price list.
PRICES = {
    "gpt": ("2", "8"),
    "azure": ("2", "8"),
    "grok": ("3", "15"),
    "claude": ("3", "15"),
    "gemini": ("0.3", "2.5"),
    **dict.fromkeys(("converse", "bedrock", "claude-on-aws"), ("3.3", "16.5")),
}


@pytest.mark.parametrize("agent", PRICES)
def test_a_conversation_is_streamed_counted_and_priced(play, admin, script, agent):
    trace = play(script(agent, Turn("One moment. ", [LOOKUP]), "It was damaged."), agent)
    prompt, completion = map(Decimal, PRICES[agent])
    assert [bill(one) for one in trace["model_calls"]] == [(100, 20, 0, 100 * prompt + 20 * completion)] * 2
    assert [one["finish_reason"] for one in trace["model_calls"]] == ["tool_calls", "stop"]
    assert (trace["tool_calls"][0]["args"], trace["run"]["output"]["text"]) == ({"order_id": "A-1"}, "It was damaged.")
    deltas = [event.data["text"] for event in admin.events(trace["run"]["run_id"]) if event.type == "model.delta"]
    assert "".join(deltas) == "One moment. It was damaged."


@pytest.mark.parametrize("agent", ["gpt", "azure", "grok", "claude", "gemini", "converse"])
@pytest.mark.parametrize("calls", [[], [Call("lookup_order", '{"order_id": "A-1"}', "call-1")]], ids=["text", "call"])
def test_an_own_graph_gets_the_reply_that_it_would_without_streaming(ask, script, agent, calls):
    ticket = script(agent, Turn("One moment.", calls))
    traces = ask(agent, ticket), ask(agent, ticket, disable_streaming=True)
    streamed, whole = (trace["run"]["output"] for trace in traces)
    assert streamed["content"] == whole["content"]
    assert [(one["name"], one["args"]) for one in streamed["tool_calls"]] == [
        (one["name"], one["args"]) for one in whole["tool_calls"]
    ]
    assert bill(traces[0]["model_calls"][0]) == bill(traces[1]["model_calls"][0])
    assert traces[0]["model_calls"][0]["cost_usd"] and streamed["usage_metadata"]["total_tokens"] == 120
    for name in "token_usage", "usage":
        counts = {key: count for key, count in whole["response_metadata"].get(name, {}).items() if count}
        assert counts.items() <= streamed["response_metadata"].get(name, {}).items()


@pytest.mark.parametrize("agent", ["grok", "gpt"], ids=["its own package", "as OpenAI"])
def test_xais_reasoning_is_billed_although_its_completion_leaves_that_out(play, model, agent):
    usage = {"prompt_tokens": 100, "completion_tokens": 100, "total_tokens": 5200}
    turn = Turn("Hello.", usage=usage | {"completion_tokens_details": {"reasoning_tokens": 5000}})
    assert bill(play(model.script(turn), agent)["model_calls"][0])[:2] == (100, 5100)


def test_openais_reasoning_is_not_billed_twice(play, model):
    usage = {"prompt_tokens": 100, "completion_tokens": 5100, "total_tokens": 5200}
    turn = Turn("Hello.", usage=usage | {"completion_tokens_details": {"reasoning_tokens": 5000}})
    assert bill(play(model.script(turn), "gpt")["model_calls"][0])[:2] == (100, 5100)


@pytest.mark.parametrize(
    ("tier", "cost"),
    [("default", 60 * 2 + 40 * 0.5 + 20 * 8), ("priority", 60 * 3.5 + 40 * 0.875 + 20 * 14), ("flex", None)],
)
def test_a_service_tier_has_its_own_price_or_none(play, model, tier, cost):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 40}}
    ticket = model.script(Turn("Hello.", usage=usage, rewrite=with_fields(service_tier=tier)))
    assert bill(play(ticket, "gpt")["model_calls"][0]) == (100, 20, 40, cost)


def test_a_tier_without_a_price_cannot_outrun_a_cost_limit(play, admin, model):
    definition = {"model": "gpt", "tools": ["lookup_order"], "limits": {"max_cost_usd": "100"}}
    admin.put("/agents/thrifty", definition).raise_for_status()
    trace = play(model.script(Turn(calls=[LOOKUP], rewrite=with_fields(service_tier="flex"))), "thrifty", "failed")
    assert (trace["run"]["error"]["code"], len(trace["model_calls"])) == ("budget_exceeded", 1)


def test_an_azure_deployment_is_priced_as_the_model_that_answers(play, model):
    ticket = model.script(Turn("Hello.", rewrite=lambda frames: [one.replace("our-own", "gpt-4.1") for one in frames]))
    options = {"azure_endpoint": model.url, "azure_deployment": "our-own", "api_version": "2024-10-21"}
    [recorded] = play({"model": "azure_openai:our-own", "options": options, "ticket": ticket}, "ask")["model_calls"]
    assert (recorded["model"], bill(recorded)) == ("azure:our-own", (100, 20, 0, 360))


def test_geminis_thoughts_and_cache_are_billed(play, clouds):
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 20}
    ticket = clouds.script("Hello there.", usage=usage | {"thoughtsTokenCount": 480, "totalTokenCount": 1500})
    assert bill(play(ticket, "gemini")["model_calls"][0]) == (1000, 500, 900, 30 + 27 + 1250)


def test_bedrocks_cache_is_billed(play, clouds):
    usage = {"inputTokens": 100, "cacheReadInputTokens": 1000, "cacheWriteInputTokens": 200, "outputTokens": 20}
    ticket = clouds.script("Hello.", usage=usage | {"totalTokens": 1320})
    assert bill(play(ticket, "converse")["model_calls"][0]) == (1300, 20, 1000, 330 + 330 + 825 + 330)


def test_what_may_pass_is_retried_once_by_runstead_and_never_by_an_sdk(play, script):
    def broken_by(name):
        return lambda events: [*events[:2], (name, {"message": "a scripted error"})]

    throttled = bedrock_error(429, "ThrottlingException")
    faults = [
        ("azure", {"errors": [HttpError(429, {"retry-after-ms": "100"}, "429")]}),
        ("grok", {"errors": [503]}),
        ("gemini", {"errors": [gemini_quota("GenerateRequestsPerMinutePerProjectPerModel", "1s")]}),
        ("gemini", {"errors": [gemini_error(503, "UNAVAILABLE", "The model is overloaded.")]}),
        ("gemini", {"rewrite": lambda chunks: chunks[:1]}),
        ("gemini", {"rewrite": lambda chunks: [chunks[0], gemini_error(500, "INTERNAL", "An error.").body]}),
        *((agent, {"errors": [throttled]}) for agent in ("converse", "bedrock", "claude-on-aws")),
        *((agent, {"rewrite": broken_by("throttlingException")}) for agent in ("converse", "bedrock", "claude-on-aws")),
        ("converse", {"errors": [bedrock_error(503, "ServiceUnavailableException")]}),
        ("converse", {"rewrite": broken_by("modelStreamErrorException")}),
        ("converse", {"rewrite": lambda events: events[:2]}),
    ]
    runs = [(script(agent, Turn("Hello there.", **fault)), agent) for agent, fault in faults]
    traces = together(*(lambda run=run: play(*run) for run in runs))
    assert [statuses(trace) for trace in traces] == [["failed", "succeeded"]] * len(faults)
    assert {trace["run"]["output"]["text"] for trace in traces} == {"Hello there."}


def test_a_gemini_that_stalls_is_tried_again(play, clouds):
    hold = Hold()

    def stalling(chunks):
        yield chunks[0]
        hold.block()

    trace = play(clouds.script(Turn("Hello there.", rewrite=stalling)), "gemini")
    hold.release()
    assert statuses(trace) == ["failed", "succeeded"] and "sent nothing for 3 s" in trace["model_calls"][0]["error"]


def test_geminis_long_wait_gives_the_slot_back(admin, clouds):
    refusal = gemini_quota("GenerateContentInputTokensPerModelPerMinute", "58s")
    run_id = admin.start(clouds.script(Turn("Hello.", errors=[refusal])), "gemini")
    assert admin.event(run_id, "run.requeued").data["reason"] == "rate_limited"
    admin.cancel(run_id)


@pytest.mark.parametrize(
    ("agent", "error", "cause"),
    [
        ("azure", HttpError(400, code="content_filter", message="quince"), "HTTP 400, content_filter"),
        ("grok", HttpError(429, message="Your team has reached its monthly spending limit, quince."), "HTTP 429"),
        ("gemini", gemini_quota("GenerateRequestsPerDayPerProjectPerModel", "1s"), "HTTP 429, RESOURCE_EXHAUSTED"),
        ("gemini", gemini_error(400, "INVALID_ARGUMENT", "quince"), "HTTP 400, INVALID_ARGUMENT"),
        ("converse", bedrock_error(400, "ValidationException", "quince"), "HTTP 400, ValidationException"),
        ("bedrock", bedrock_error(403, "AccessDeniedException", "quince"), "HTTP 403, AccessDeniedException"),
    ],
)
def test_what_waiting_cannot_mend_fails_at_once_without_the_providers_words(play, script, agent, error, cause):
    trace = play(script(agent, Turn("Never.", errors=[error])), agent, "failed")
    failure = trace["run"]["error"]
    assert (failure["code"], statuses(trace)) == ("model_error", ["failed"])
    assert cause in failure["message"] and "quince" not in failure["message"]


def test_a_providers_error_that_leaves_an_own_graph_is_a_model_error(ask, clouds):
    ticket = clouds.script(Turn(errors=[bedrock_error(400, "ValidationException")]))
    assert ask("converse", ticket, "failed")["run"]["error"]["code"] == "model_error"


def refusing(frames):
    return [frame.replace('"content"', '"refusal"') for frame in frames]


def blocking_the_prompt(_chunks):
    return [
        {"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": {"promptTokenCount": 9, "totalTokenCount": 9}}
    ]


@pytest.mark.parametrize(
    ("agent", "ending", "reason"),
    [
        ("gpt", {"finish_reason": "length"}, "length"),
        ("gpt", {"rewrite": refusing}, "refusal"),
        ("azure", {"finish_reason": "content_filter"}, "content_filter"),
        ("grok", {"finish_reason": "length"}, "length"),
        ("claude", {"finish_reason": "max_tokens"}, "length"),
        ("claude", {"finish_reason": "refusal"}, "refusal"),
        ("gemini", {"finish_reason": "MAX_TOKENS"}, "length"),
        ("gemini", {"finish_reason": "SAFETY"}, "content_filter"),
        ("gemini", {"finish_reason": "MALFORMED_FUNCTION_CALL"}, "error"),
        ("gemini", {"rewrite": blocking_the_prompt}, "content_filter"),
        ("converse", {"finish_reason": "guardrail_intervened"}, "content_filter"),
        ("bedrock", {"finish_reason": "max_tokens"}, "length"),
    ],
)
def test_a_reply_that_is_not_whole_is_marked_and_not_exported(play, admin, script, agent, ending, reason):
    trace = play(script(agent, Turn("You will be refunded in", **ending)), agent)
    [recorded] = trace["model_calls"]
    completed = admin.event(trace["run"]["run_id"], "model.completed").data
    assert {one["finish_reason"] for one in (trace["run"], recorded, recorded["completion"], completed)} == {reason}
    assert admin.get("/export").text == ""


def test_an_own_graphs_refusal_is_marked(ask, model):
    assert ask("gpt", model.script(Turn("I cannot.", rewrite=refusing)))["run"]["finish_reason"] == "refusal"


def test_an_earlier_reply_that_is_not_whole_is_not_to_be_learnt(play, admin, model):
    for turn in Turn("You will be", finish_reason="length"), "You will be refunded.":
        run = play(model.script(turn), "gpt", thread_id="again")["run"]
    [example] = map(json.loads, admin.get("/export").text.splitlines())
    assert [message.get("weight") for message in example["messages"] if message["role"] == "assistant"] == [0, None]
    assert run["finish_reason"] == "stop"


def test_geminis_thought_signature_goes_back_over_its_own_protocol(play, clouds):
    ticket = clouds.script(LOOKUP, "Done.")
    play(ticket, "gemini")
    assert clouds.requests[ticket][1].body["contents"][1]["parts"][0]["thoughtSignature"] == "c2lnbmVk"


def test_geminis_thought_signature_goes_back_over_openais_protocol_after_a_pause(admin, approver, model, order):
    extra = {"google": {"thought_signature": "c2lnbmVk"}}

    def signed(frames):
        return [
            one.replace('"type": "function"', f'"type": "function", "extra_content": {json.dumps(extra)}')
            for one in frames
        ]

    refund = call("refund_order", order_id=order, amount_cents=90_000)
    ticket = model.script(Turn(calls=[refund], finish_reason="stop", rewrite=signed), "Done.")
    run_id = admin.start(ticket)
    approver.decide(run_id, admin.pending(run_id)[0], "approve")
    admin.reach(run_id, "succeeded")
    assert model.prompts(ticket)[1][-2]["tool_calls"][0]["extra_content"] == extra


def test_a_tools_picture_comes_from_the_user_where_a_tool_may_give_only_text(play, model):
    ticket = model.script([call("take_photo", seed=1, size=30_000), LOOKUP], "A dog.")
    play(ticket, "azure")
    *_, pictured, looked_up, shown = model.prompts(ticket)[1]
    assert [one["role"] for one in (pictured, looked_up, shown)] == ["tool", "tool", "user"]
    assert {block["type"] for block in pictured["content"]} == {"text"}
    assert shown["content"][-1]["image_url"]["url"].endswith(encoded(photo(30_000, 1)))

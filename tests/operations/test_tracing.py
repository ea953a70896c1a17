import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import time

import pytest
from opentelemetry.semconv._incubating.attributes.gen_ai_attributes import GenAiProviderNameValues

from runstead.internal.tracing import start_tracing
from runstead.v1.run_service_pb2 import CreateRunRequest
from runstead.v1.run_service_pb2_grpc import RunServiceStub
from runstead.worker.models.providers import PROVIDERS
from runstead.worker.tracing.names import provider_name
from tests.harness import API_KEY, Caller, HttpError, Turn, call, fresh

CREATE_RUN = "runstead.v1.RunService/CreateRun"
CALLERS_SPAN = "00f067aa0ba902b7"


def start(user, ticket, traceparent):
    headers = {"Idempotency-Key": fresh("key"), "traceparent": traceparent}
    return user.post("/runs", {"agent": "support", "input": ticket}, headers=headers).json()["run_id"]


def tree(collector, span):
    return [
        (child.name, child.attributes["runstead.status"], *tree(collector, child)) for child in collector.children(span)
    ]


def test_one_trace_leads_from_the_caller_across_a_pause(collector, user, approver, refund):
    trace_id = secrets.token_hex(16)
    run_id = start(user, refund(fresh("order")), f"00-{trace_id}-{CALLERS_SPAN}-01")
    approver.decide(run_id, user.pending(run_id)[0], "approve").raise_for_status()
    user.reach(run_id, "succeeded")

    [rest] = collector.find("POST /runs", trace_id=trace_id, parent_id=CALLERS_SPAN, service="runstead-gateway")
    [rpc] = collector.find(CREATE_RUN, parent_id=rest.id, run_id=run_id, service="runstead-run-api")
    before, after = collector.find("invoke_agent support", 2, trace_id=trace_id, parent_id=rpc.id)
    queued, queued_again = collector.find("receive runstead.work", 2, trace_id=trace_id, parent_id=rpc.id)
    assert queued.started < queued.ended <= before.started < queued_again.ended <= after.started
    assert [one.attributes["runstead.outcome"] for one in (before, after)] == ["paused", "succeeded"]
    think = ("step model", "succeeded", ("chat scripted", "succeeded"))
    assert tree(collector, before) == [
        think,
        ("step tools", "succeeded", ("execute_tool lookup_order", "succeeded")),
        think,
        ("step tools", "waiting", ("execute_tool refund_order", "waiting")),
    ]
    assert tree(collector, after) == [("step tools", "succeeded", ("execute_tool refund_order", "succeeded")), think]
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 20,
        "runstead.cost_usd": "0.14",
    }
    assert collector.find("chat scripted", trace_id=trace_id)[0].attributes.items() >= expected.items()
    assert collector.find("runstead.v1.RunService/ResumeRun", run_id=run_id)


def test_a_span_says_that_a_reply_was_cut_off(collector, user, model):
    run_id = user.finish(model.script(Turn("You will be", finish_reason="length")))["run_id"]
    [span] = collector.find("chat scripted", run_id=run_id)
    assert [one.string_value for one in span.attributes["gen_ai.response.finish_reasons"].values] == ["length"]


def test_each_provider_with_a_class_of_ours_has_its_name_from_the_conventions():
    assert {provider_name(name) for name in PROVIDERS} <= {known.value for known in GenAiProviderNameValues}


def test_a_run_without_a_usable_traceparent_starts_a_trace(stack, collector, user, model):
    by_rest = start(user, model.script("Done."), f"00-{'0' * 32}-{CALLERS_SPAN}-01")
    request = CreateRunRequest(agent="support", input_json=json.dumps(model.script("Done.")), idempotency_key="grpc")
    with stack.channel() as channel:
        by_grpc = RunServiceStub(channel).CreateRun(request, metadata=user.metadata, timeout=20).run.run_id

    for run_id, first in ((by_rest, "POST /runs"), (by_grpc, CREATE_RUN)):
        [agent] = collector.find("invoke_agent support", run_id=run_id)
        assert collector.find(first, trace_id=agent.trace_id, parent_id="")


def test_a_trace_that_the_caller_did_not_sample_is_not_sent(stack, collector, user, model):
    trace_id = secrets.token_hex(16)
    user.reach(start(user, model.script("Done."), f"00-{trace_id}-{CALLERS_SPAN}-00"), "succeeded")
    collector.find("invoke_agent support", run_id=user.finish(model.script("Done."))["run_id"])
    assert bytes.fromhex(trace_id) not in collector.received


def test_spans_of_users_code_join_the_trace(collector, user, model):
    run = user.finish(ticket := model.script(call("name_current_span"), "Done."), "observed")
    [agent] = collector.find("invoke_agent observed", run_id=run["run_id"])
    assert model.tool_results(ticket) == [agent.id]


def test_a_failure_is_marked_but_not_quoted(collector, user, admin, model):
    words = fresh("words")
    run = user.reach(user.start(model.script(Turn(errors=[HttpError(400, message=words)]))), "failed")
    [agent] = collector.find("invoke_agent support", run_id=run["run_id"], failed=True)
    assert agent.attributes["error.type"] == run["error"]["code"]
    assert collector.find("chat scripted", run_id=run["run_id"], failed=True)
    assert words in admin.trace(run["run_id"])["model_calls"][0]["error"]
    assert words.encode() not in collector.received


def test_a_refusal_is_the_callers_fault_and_no_error(collector, user):
    trace_id = secrets.token_hex(16)
    user.get("/runs/nothing", headers={"traceparent": f"00-{trace_id}-{CALLERS_SPAN}-01"})
    [rest] = collector.find("GET /runs/{run_id}", trace_id=trace_id, failed=False)
    [rpc] = collector.find("runstead.v1.RunService/GetRun", trace_id=trace_id, failed=False)
    assert (rest.attributes["http.response.status_code"], rpc.attributes["rpc.status_code"]) == (404, "NOT_FOUND")


def test_no_span_holds_content_or_a_credential(stack, collector, user, payments, refund):
    order, reply, key = fresh("order"), fresh("reply"), fresh("key")
    run_id = user.finish(prompt := refund(order, amount_cents=500, reply=reply), key=key)["run_id"]
    ticket = user.post(f"/runs/{run_id}/ticket").json()["ticket"]
    Caller(user.url, None).get(f"/runs/{run_id}/events", params={"ticket": ticket}).raise_for_status()

    [rpc] = collector.find("runstead.v1.RunService/WatchRun", run_id=run_id)
    collector.find("GET /runs/{run_id}/events", id=rpc.parent_id)
    collector.find("invoke_agent support", run_id=run_id)
    keys = (key, payments.requests(order)[0].key, API_KEY, ticket, user.token, stack.wiring["WORKER_TOKEN"])
    assert [text for text in (prompt, order, reply, *keys) if text.encode() in collector.received] == []


def test_content_is_shown_on_request_but_never_a_key(stack, collector, user, model):
    capture = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
    stack.restart("worker", number=signal.SIGTERM, env={capture: "true"})
    try:
        run_id = user.finish(ticket := model.script(call("echo_model_key"), "Done."), "observed")["run_id"]
        first, second = collector.find("chat scripted", 2, run_id=run_id)
        [tool] = collector.find("execute_tool echo_model_key", run_id=run_id)

        collector.refusing = True
        user.finish(model.script("Done."))  # a collector that is down delays neither a run nor, for long, a stop
        for worker in stack.children["worker"]:
            worker.env[capture] = "false"
        began = time.monotonic()
        stack.kill("worker", number=signal.SIGTERM)
        assert time.monotonic() - began < 8
    finally:
        collector.refusing = False

    assert json.loads(first.attributes["gen_ai.input.messages"]) == [
        {"role": "system", "parts": [{"type": "text", "content": "You are being watched."}]},
        {"role": "user", "parts": [{"type": "text", "content": ticket}]},
    ]
    assert json.loads(second.attributes["gen_ai.output.messages"])[0]["parts"] == [{"type": "text", "content": "Done."}]
    assert tool.attributes["gen_ai.tool.call.result"] == '"the key is [secret]"'
    assert API_KEY.encode() not in collector.received


@pytest.mark.parametrize(
    "variable", ["OTEL_SDK_DISABLED=True", "OTEL_TRACES_EXPORTER=none", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"]
)
def test_these_keep_tracing_off_despite_an_endpoint(variable, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv(*variable.split("="))
    assert start_tracing("worker", contextlib.AsyncExitStack()) is None


def test_unless_configured_it_is_not_even_imported():
    """A worker gets parts of OpenTelemetry through LangChain's own imports, but no exporter and none of our spans."""
    script = """
import contextlib, json, sys
import runstead.gateway.main, runstead.run_api.main
from runstead.internal.tracing import start_tracing
assert start_tracing("worker", contextlib.AsyncExitStack()) is None
servers = list(sys.modules)
import runstead.worker.main
print(json.dumps([servers, list(sys.modules)]))
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    servers, worker = json.loads(subprocess.check_output([sys.executable, "-c", script], env=env))
    assert "opentelemetry" not in servers
    assert not {"opentelemetry.exporter", "runstead.internal.tracing.spans", "runstead.worker.tracing"} & set(worker)

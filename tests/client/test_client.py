import asyncio
import subprocess
from datetime import datetime
from decimal import Decimal

import pytest
from pydantic import TypeAdapter

import runstead.client
from runstead.client import Client, Code, Refusal
from runstead.internal.json_view import fields_of
from runstead.v1 import event_pb2, run_pb2, run_service_pb2, schedule_service_pb2, trace_pb2, webhook_service_pb2
from tests.gateway.replicas import replica
from tests.harness import Hold, Turn, call, fresh


@pytest.fixture
async def client(stack, admin):
    async with Client(stack.address(), admin.token) as client:
        yield client


def test_the_records_have_the_fields_of_the_protos():
    messages = {"Trace": run_service_pb2.GetTraceResponse.DESCRIPTOR}
    for module in (run_pb2, trace_pb2, event_pb2, schedule_service_pb2, webhook_service_pb2):
        messages |= module.DESCRIPTOR.message_types_by_name
    for name in messages.keys() & runstead.client.__all__:
        shown = {field.choice or field.name for field in fields_of(messages[name]).values()} - {"next_page_token"}
        fields = getattr(runstead.client, name).model_fields
        assert set(fields) == shown
        for field in messages[name].fields:
            if field.containing_oneof and field.name in fields:  # an optional one, which is null when absent
                assert TypeAdapter(fields[field.name].annotation).validate_python(None) is None


async def test_a_refund_is_started_approved_and_traced(stack, client, approver, model, payments):
    order = fresh("order")
    ticket = model.script(call("refund_order", order_id=order, amount_cents=20_000), "Refunded.")
    run = await client.create("support", ticket, metadata={"ticket": 2**70})
    [pending] = (await client.wait(run.run_id)).pending
    assert (pending.kind, pending.args["amount_cents"]) == ("approval", 20_000)

    async def current_token():
        return approver.token + "\n"

    async with Client(stack.address(), current_token) as supervisor:
        await supervisor.resume(run.run_id, pending.pending_id, "approve", comment="Fine.")
    run = await client.wait(run.run_id)
    assert (run.status, run.output["text"], run.metadata) == ("succeeded", "Refunded.", {"ticket": 2**70})
    assert run.usage.cost_usd == Decimal("0.28") and run.finished_at > run.created_at
    assert payments.paid(order) == [20_000]

    trace = await client.trace(run.run_id)
    assert [(one.name, one.args["order_id"]) for one in trace.tool_calls] == [("refund_order", order)]
    assert [one.comment for one in trace.decisions] == ["Fine."]
    events = [event async for event in client.events(run.run_id, after=1)]
    assert [event.sequence for event in events] == list(range(2, run.last_sequence + 1))
    assert [event async for event in client.events(run.run_id, after=run.last_sequence)] == []


async def test_a_trace_of_several_pages_comes_whole(client, admin, model):
    turns = [call("lookup_order", order_id=str(number)) for number in range(5)]
    run = await client.create("support", model.script(*turns, "Done.") + " padding" * 100_000)
    await client.wait(run.run_id)
    assert admin.trace(run.run_id)["next_page_token"]
    trace = await client.trace(run.run_id)
    assert (len(trace.model_calls), len(trace.tool_calls), trace.usage.model_calls) == (6, 5, 6)


async def test_runs_are_listed_across_pages(client):
    thread, start = fresh("thread"), datetime.now().astimezone()
    made = [(await client.create("gateway-asks", {}, thread_id=thread)).run_id for _ in range(52)]
    assert [run.run_id async for run in client.runs(thread_id=thread, since=start)] == made[::-1]


async def test_a_wait_can_time_out_and_a_run_be_cancelled(client, model):
    hold = Hold()
    run = await client.create("support", model.script(Turn("Never.", hold=hold)))
    with pytest.raises(TimeoutError):
        await client.wait(run.run_id, timeout_seconds=0.2)
    await client.cancel(run.run_id)
    assert (await client.wait(run.run_id)).status == "cancelled"
    hold.release()


@pytest.mark.parametrize(
    ("attempt", "code"),
    [
        (lambda client: client.create("nobody", "Hello."), Code.AGENT_NOT_FOUND),
        (lambda client: client.create("gateway-echo", {"value": float("nan")}), Code.INVALID_REQUEST),
        (lambda client: client.create("gateway-echo", {"value": {1, 2}}), Code.INVALID_REQUEST),
        (lambda client: client.create("support", "\ud83d"), Code.INVALID_REQUEST),
        (lambda client: client.create("support", "x" * 11_000_000), Code.TOO_LARGE),
        (lambda client: client.resume("run", "pending", "maybe"), Code.INVALID_REQUEST),
        (lambda client: anext(client.events("missing")), Code.RUN_NOT_FOUND),
    ],
)
async def test_what_is_turned_down_raises_a_refusal(client, attempt, code):
    with pytest.raises(Refusal) as refused:
        await attempt(client)
    assert refused.value.code == code


async def test_events_outlast_a_token_only_if_a_new_one_is_given(stack, user, org):
    run_id = user.start({}, "gateway-asks")
    user.pending(run_id)
    tokens = [stack.data_dir.token(org, user.subject, ["user"], seconds=3)]

    def token():
        if tokens:
            return tokens.pop()
        user.cancel(run_id)
        return user.token

    async def last_type(client):
        async with client:
            return [event.type async for event in client.events(run_id)][-1]

    clients = Client(stack.address(), tokens[0]), Client(stack.address(), token)
    fixed, renewed = await asyncio.gather(*map(last_type, clients), return_exceptions=True)
    assert (fixed.code, renewed) == (Code.UNAUTHENTICATED, "run.cancelled")


async def test_calls_and_events_ride_out_a_restart_over_tls(stack, user, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *options], check=True, capture_output=True)
    run_id = user.start({}, "gateway-asks")
    with replica(stack, "run-api", tls_cert_file=certificate, tls_key_file=key) as run_api:
        async with Client(run_api.address, user.token, tls=True, retry_seconds=0.2) as distrustful:
            for attempt in (distrustful.get(run_id), anext(distrustful.events(run_id))):
                with pytest.raises(Refusal) as refused:
                    await attempt
                assert refused.value.code == Code.UNAVAILABLE

        async with Client(run_api.address, user.token, tls=certificate, retry_seconds=60) as client:
            [pending] = (await client.wait(run_id)).pending
            events = client.events(run_id)
            seen = [await anext(events)]
            run_api.end()
            user.decide(run_id, {"pending_id": pending.pending_id}, "answer", value=1)
            created, _ = await asyncio.gather(client.create("gateway-asks", {}), asyncio.to_thread(run_api.start))
            seen += [event async for event in events]
    assert [(one.sequence, one.data) for one in seen] == [(one.sequence, one.data) for one in user.events(run_id)]
    assert [run["run_id"] for run in user.read("/runs")["runs"]] == [created.run_id, run_id]


async def test_a_threads_state_is_read_updated_and_branched(client):
    run = await client.wait((await client.create("lg_three", {"notes": []}, thread_id="t")).run_id)
    assert [thread.status async for thread in client.threads(agent="lg_three")] == ["idle"]
    assert (await client.get_thread("t")).created_by == run.created_by
    [before_c] = [state async for state in client.history("t") if [task.node for task in state.tasks] == ["c"]]
    updated = await client.update_state("t", {"notes": ["edit"]})
    assert (await client.state("t", checkpoint_id=updated)).values == {"notes": ["a", "b", "c", "edit"]}
    branch = await client.create("lg_three", None, thread_id="t", graph={"checkpoint": before_c.checkpoint})
    assert (await client.wait(branch.run_id)).output == {"notes": ["a", "b", "c"]}

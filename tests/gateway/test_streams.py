import contextlib
import functools
import itertools
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import pytest

from runstead.v1.run_service_pb2 import WatchRunRequest
from runstead.v1.run_service_pb2_grpc import RunServiceStub
from tests.gateway.replicas import replica
from tests.harness import Caller, call, fresh, together, until
from tests.harness.caller import parse_events


@pytest.fixture
def waiting(user):
    run_id = user.start({}, "gateway-asks")
    user.pending(run_id)
    return run_id


@contextlib.contextmanager
def lines_of(caller, run_id):
    with httpx.stream("GET", f"{caller.url}/runs/{run_id}/events", headers=caller.headers, trust_env=False) as response:
        assert response.status_code == 200
        yield response.iter_lines()


def up_to(events, type):
    seen = [next(events)]
    while seen[-1].type != type:
        seen.append(next(events))
    return seen


def test_a_stream_resumes_from_the_header_or_else_the_query(user, model):
    text = "第一行\u2028two\r\n\ndata: three 😀"
    run_id = user.finish(model.script(text))["run_id"]
    path, events = f"/runs/{run_id}/events", user.events(run_id)
    assert "".join(event.data["text"] for event in events if event.type == "model.delta") == text
    assert all((one.sequence, one.type) == (one.envelope["sequence"], one.envelope["type"]) for one in events)
    whole = user.get(path)
    assert whole.headers["content-type"] == "text/event-stream" and whole.content.isascii()
    assert list(parse_events(user.get(f"{path}?after=2").iter_lines())) == events[2:]
    assert list(parse_events(user.get(f"{path}?after=2", headers={"Last-Event-ID": "4"}).iter_lines())) == events[4:]
    assert user.get(f"{path}?after={len(events)}").status_code == 204
    assert user.get(path, headers={"Last-Event-ID": "four"}).status_code == 400


def test_refusals_come_before_the_stream(stack, user, waiting):
    path, browser = f"/runs/{waiting}/events", Caller(user.url, None)
    replies = [browser.get(path), browser.get(f"{path}?ticket=x"), stack.caller(fresh("org"), "admin").get(path)]
    assert [(reply.status_code, reply.json()["code"]) for reply in replies] == [
        (401, "UNAUTHENTICATED"),
        (401, "UNAUTHENTICATED"),
        (404, "RUN_NOT_FOUND"),
    ]


def test_a_ticket_opens_the_stream_and_reaches_no_log(stack, user, waiting):
    user.cancel(waiting)
    ticket, browser = user.post(f"/runs/{waiting}/ticket").json()["ticket"], Caller(user.url, None)
    path = f"/runs/{waiting}/events?ticket={ticket}"
    assert list(parse_events(browser.get(path).iter_lines())) == user.events(waiting)
    refused = browser.get(f"{path}&after=x")
    assert refused.status_code == 400
    assert ticket not in refused.text + stack.log("gateway") + stack.log("run-api")


def test_a_waiting_run_is_followed_for_many_keepalive_periods(spares, user, waiting):
    with lines_of(spares[0].serving(user), waiting) as lines:
        assert len(list(itertools.islice((line for line in lines if line == ": keep-alive"), 20))) == 20
        user.cancel(waiting)
        assert [event.type for event in parse_events(lines)][-1] == "run.cancelled"


def test_what_a_follower_saw_of_several_writers_equals_the_replay(spares, user, approver, model):
    refunds = [call("refund_order", order_id=fresh("order"), amount_cents=20_000) for _ in range(6)]
    run_id = user.start(model.script(refunds, call("lookup_order", order_id="again and again")))
    with spares[0].serving(user).follow(run_id) as events:
        seen = up_to(events, "run.waiting")
        deciders = itertools.cycle([approver, spares[0].serving(approver)])
        together(*(functools.partial(next(deciders).decide, run_id, one, "approve") for one in user.pending(run_id)))
        seen += up_to(events, "model.completed")
        user.cancel(run_id)  # while the worker is writing
        seen += events
    assert seen == user.events(run_id)
    assert [event.sequence for event in seen] == list(range(1, len(seen) + 1))
    assert [event.type for event in seen].count("decision.recorded") == 6


def test_fifty_large_events_come_in_pages_that_any_grpc_client_takes(stack, user):
    run_id = user.start({"rounds": 50, "repeat": 30_000}, "gateway-asks")
    with user.follow(run_id) as events:
        for event in events:
            if event.type == "run.waiting":
                user.decide(run_id, event.data["pending"][0], "answer", value=1).raise_for_status()
    replay = user.events(run_id)
    assert [len(event.data["pending"][0]["value"]) for event in replay if event.type == "run.waiting"] == [210_000] * 50
    with grpc.insecure_channel(stack.address(), [("grpc.enable_http_proxy", 0)]) as channel:
        pages = list(RunServiceStub(channel).WatchRun(WatchRunRequest(run_id=run_id), metadata=user.metadata))
    assert sum(len(page.events) for page in pages) == len(replay)


def test_an_outage_of_run_api_breaks_no_stream(spares, user, waiting):
    gateway, run_api = spares
    ticket, path = user.post(f"/runs/{waiting}/ticket").json()["ticket"], f"/runs/{waiting}/events"
    caller, browser = gateway.serving(user), gateway.serving(Caller("", None))
    with caller.follow(waiting) as events:
        seen = up_to(events, "run.waiting")
        run_api.end()
        user.decide(waiting, user.pending(waiting)[0], "answer", value="missed")

        for refused in (caller.get(path), caller.get("/runs")):
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert str(run_api.port) not in refused.text
        for told in (browser.get(f"{path}?ticket={ticket}"), caller.get(path, headers={"Last-Event-ID": "1"})):
            assert (told.status_code, told.headers["content-type"]) == (200, "text/event-stream")
            assert told.text.split()[-2] == "retry:"
        assert caller.get("/readyz").status_code == 200

        run_api.start()
        seen += events
    assert seen == user.events(waiting)


def test_sigterm_ends_streams_and_answers_waits(spares, user):
    gateway, thread = spares[0], fresh("thread")
    first, second = (user.start({}, "gateway-asks", thread_id=thread) for _ in range(2))
    caller = gateway.serving(user)
    until(lambda: caller.get("/runs").is_success)
    with lines_of(caller, first) as lines, ThreadPoolExecutor() as pool:
        wait = pool.submit(caller.read, f"/runs/{second}", wait=60)
        until(lambda: gateway.held()["streams"] == 2)
        assert gateway.end(signal.SIGTERM) == 0
        assert list(lines)[-2].startswith("retry: ")
        assert wait.result()["status"] == "queued"
    assert '"level": "error"' not in gateway.last_words()


def test_a_full_gateway_refuses_until_a_caller_hangs_up(stack, user, waiting):
    origin = {"Origin": "https://shop.example"}
    settings = {"max_streams": 1, "max_requests": 1, "cors_origins": "https://a.example, https://Shop.example/"}
    with replica(stack, "gateway", **settings) as gateway:
        caller = gateway.serving(user)
        with caller.follow(waiting):
            refused = caller.get(f"/runs/{waiting}/events", headers=origin)
            assert (refused.status_code, refused.json()["code"]) == (503, "OVERLOADED")
            assert refused.headers["access-control-allow-origin"] == "https://shop.example"
            assert caller.get("/runs").status_code == 200
        until(lambda: gateway.held()["streams"] == 0)

        def slow_body():
            yield b"{".ljust(100_000)
            until(lambda: gateway.held()["large uploads"] == 1)
            assert caller.get("/runs").status_code == 200, "a slow upload took the only place for requests"
            yield b"}"

        assert caller.post(f"/runs/{waiting}/cancel", content=slow_body()).json()["status"] == "cancelled"
        assert "access-control-allow-origin" not in caller.get("/runs", headers={"Origin": "https://b.example"}).headers
        with ThreadPoolExecutor(1) as thread, stack.frozen("audit"):
            thread.submit(caller.get, "/audit")
            until(lambda: gateway.held()["requests"] == 1)
            assert caller.get("/runs").json()["code"] == "OVERLOADED"
    assert "access-control-allow-origin" not in user.get("/runs", headers=origin).headers


def test_an_org_at_its_limit_of_streams_is_told_when_to_try_again(stack, user, waiting):
    with (
        replica(stack, "run-api", max_streams_per_org=1) as run_api,
        replica(stack, "gateway", run_api_address=run_api.address) as gateway,
    ):
        caller, other = gateway.serving(user), gateway.serving(stack.caller(fresh("org"), "user"))
        with caller.follow(waiting):
            refused = caller.get(f"/runs/{waiting}/events")
            assert (refused.status_code, refused.json()["code"]) == (429, "TOO_MANY_STREAMS")
            assert int(refused.headers["retry-after"]) > 0
            assert other.get(f"/runs/{waiting}/events").status_code == 404

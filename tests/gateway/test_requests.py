import json
import socket
import urllib.error
import urllib.request

import pytest

from runstead.v1 import run_service_pb2 as api
from runstead.v1.run_service_pb2_grpc import RunServiceStub
from tests.harness import Caller, Hold, Turn, call, fresh

NUMBERS = [7, 9007199254740993, -(10**30)]
MIB = 1024 * 1024


def assert_problem(response, status, code, cause=""):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert (problem["status"], problem["code"]) == (status, code)
    assert cause in problem["detail"]


def post_bytes(caller, content):
    return caller.post("/runs", content=content, headers={"Idempotency-Key": fresh("key")})


def with_input(text):
    return b'{"agent": "gateway-echo", "input": {"value": %s}}' % text


def test_every_spelling_of_a_key_names_the_same_run(user):
    key, body = 'the "键" \\ 1', {"agent": "gateway-echo", "input": {"value": 1}}
    replies = [
        user.post("/runs", body, headers={"Idempotency-Key": key.encode()}),
        user.post("/runs", body, headers={"Idempotency-Key": json.dumps(key, ensure_ascii=False).encode()}),
        user.post("/runs", {**body, "idempotency_key": key}),
    ]
    assert [reply.status_code for reply in replies] == [201, 200, 200]
    assert {(reply.json()["run_id"], reply.json()["idempotency_key"]) for reply in replies} == {
        (replies[0].json()["run_id"], key)
    }
    assert_problem(user.create({"value": 1}, "gateway-echo", idempotency_key=key), 400, "INVALID_REQUEST", "two")
    assert_problem(user.post("/runs", body), 400, "INVALID_REQUEST", "idempotency_key")


def test_integers_cross_rest_grpc_and_a_graph_unchanged(stack, user):
    run = user.finish({"value": NUMBERS}, "gateway-echo", metadata={"value": NUMBERS})
    assert repr([run["input"], run["output"], run["metadata"]]) == repr([{"value": NUMBERS}] * 3)
    assert repr(user.events(run["run_id"])[-1].data["output"]) == repr({"value": NUMBERS})
    with stack.channel() as channel:
        runs, text = RunServiceStub(channel), json.dumps({"value": NUMBERS})
        request = api.CreateRunRequest(agent="gateway-echo", idempotency_key="by-grpc", input_json=text)
        run_id = runs.CreateRun(request, metadata=user.metadata).run.run_id
        ended = runs.GetRun(api.GetRunRequest(run_id=run_id, wait_seconds=30), metadata=user.metadata).run
    assert repr(json.loads(ended.output_json)) == repr({"value": NUMBERS})


def test_integers_reach_a_tool_unchanged(admin, model):
    run = admin.finish(model.script(call("spell_numbers", numbers=NUMBERS), "Done."), "gateway-tools")
    [tool_call] = admin.trace(run["run_id"])["tool_calls"]
    assert (repr(tool_call["args"]["numbers"]), tool_call["result"]) == (repr(NUMBERS), f"got {NUMBERS}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_input(rb'"a\u0000b"'), "NUL"),
        (with_input(rb'{"\ud83d": 1}'), "lone surrogate"),
        (with_input(b"NaN"), "NaN"),
        (with_input(b"1e999"), "1e999"),
        (with_input(b"[" * 63 + b"]" * 63), "64 levels"),
        (with_input(b"[" * 400_000), "64 levels"),
        (with_input(b"9" * 500_000), "digits"),
        (with_input(b'"\xff"'), "UTF-8"),
        (b'{"agent": "support", "input": "x",}', "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b"", "agent"),
        (b'{"agent": "support", "input": "x", "threadid": "t"}', "'threadid'; did you mean 'thread_id'"),
        (b'{"agent": "support", "input_json": "x"}', "unknown field 'input_json'"),
        (b'{"agent": 7, "input": "x"}', "agent must be a string"),
        (b'{"agent": "support", "input": "x", "thread_id": "%s"}' % (b"t" * 256), "255"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_and_leaves_no_run(user, content, cause):
    assert_problem(post_bytes(user, content), 400, "INVALID_REQUEST", cause)
    assert user.read("/runs")["runs"] == []


def test_a_body_at_the_limits_or_with_a_byte_order_mark_is_taken(user):
    largest = with_input(b'"%s"' % (b"x" * (MIB - len(with_input(b'""')))))
    for content in (largest, with_input(b"[" * 62 + b"]" * 62), b"\xef\xbb\xbf" + with_input(b"1") + b"\r\n"):
        assert post_bytes(user, content).status_code == 201
    assert_problem(user.post("/runs/x/resume", content=largest + b" "), 413, "TOO_LARGE")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/runs?state=failed", "unknown parameter 'state'; did you mean 'status'"),
        ("/runs?status=done", "status must be one of queued"),
        ("/runs?status=failed&status=queued", "more than once"),
        ("/runs?since=yesterday", "RFC 3339"),
        ("/runs?page_size=ten", "page_size must be a whole number"),
        ("/runs?agent=%00", "NUL"),
        ("/runs?agent=%ED%A0%80", "UTF-8"),
        ("/runs/x?wait=NaN", "wait must be a finite number"),
        ("/runs/x/events?after=99999999999", "after must be"),
        ("/runs/%ff", "UTF-8"),
        ("/runs/" + "x" * 256, "255"),
    ],
)
def test_a_bad_url_is_refused(user, path, cause):
    assert_problem(user.get(path), 400, "INVALID_REQUEST", cause)


def test_filters_come_from_the_query(user):
    first, second = (user.finish({"value": 1}, "gateway-echo") for _ in range(2))
    since = second["created_at"].replace("Z", "+00:00")  # left unescaped, as people do
    assert [run["run_id"] for run in user.read(f"/runs?since={since}&status=&pending=False")["runs"]] == [
        second["run_id"]
    ]
    token = user.read("/runs", page_size=1)["next_page_token"]
    assert user.read("/runs", page_token=token) == {"runs": [first], "next_page_token": None}


def test_an_id_may_hold_a_slash(admin, operator):
    admin.finish({}, "gateway-echo", thread_id="shop/7")
    assert admin.post("/threads/shop%2F7/erase").json() == {"erased_runs": 1}
    assert operator.put("/orgs/a%2Fb%20%E9%94%AE/quota", {"max_running": 3}).json()["org_id"] == "a/b 键"


def test_publishing_says_whether_it_made_a_version(admin):
    definition = {"prompt": "Be brief.", "limits": {"max_cost_usd": 2.5}}
    replies = [admin.put("/agents/brief", definition) for _ in range(2)]
    assert [(reply.status_code, reply.json()["version"]) for reply in replies] == [(201, 1), (200, 1)]
    assert_problem(admin.put("/agents/brief?shared=true", definition), 403, "FORBIDDEN")


@pytest.mark.parametrize("piece", [1000, 60_000, 10_000_000])
@pytest.mark.parametrize(("size", "status"), [(65_536, 200), (65_537, 431), (100_000, 431), (3_000_000, 431)])
def test_headers_are_bounded_however_they_are_split(stack, size, status, piece):
    request = b"GET /healthz HTTP/1.1\r\nHost: x\r\nX-Filler: ".ljust(size - 4, b"x") + b"\r\n\r\n"
    with socket.create_connection(("127.0.0.1", stack.children["gateway"][0].port), timeout=4) as connection:
        for start in range(0, size, piece):
            connection.sendall(request[start : start + piece])
        assert connection.recv(4096).startswith(b"HTTP/1.1 %d" % status)


def test_eleven_mebibytes_are_refused_however_they_are_sent(user):
    body = with_input(b'"%s"' % (b"x" * 11 * MIB))
    assert_problem(post_bytes(user, body), 413, "TOO_LARGE")
    assert_problem(post_bytes(user, iter([body])), 413, "TOO_LARGE")
    # urllib asks to close the connection, and reads nothing until it has sent everything.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for headers, status in ((user.headers, 413), ({}, 401)):
        with pytest.raises(urllib.error.HTTPError) as refused:
            opener.open(urllib.request.Request(f"{user.url}/runs", body * 2, headers))
        assert refused.value.status == status


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        (b"Content-Length: 11000000\r\n\r\n", 413),
        (b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n" + b"x" * (10 * MIB + 65_537), 413),
        (b"X-Filler: " + b"x" * 65_536, 431),
        (b"Content-Length: some\r\n\r\n", 400),
    ],
    ids=["declared", "chunked", "headers", "broken"],
)
def test_a_refusal_does_not_wait_for_the_end_of_the_request(stack, user, rest, status):
    with socket.create_connection(("127.0.0.1", stack.children["gateway"][0].port), timeout=4) as connection:
        connection.sendall(f"POST /runs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {user.token}\r\n".encode() + rest)
        head = connection.recv(4096)
    assert head.startswith(b"HTTP/1.1 %d" % status) and b"application/problem+json" in head


def test_five_mebibytes_from_a_tool_are_cut_and_marked(admin, model):
    run = admin.finish(model.script(call("write_at_length", size=5 * MIB), "Done."), "gateway-tools")
    [tool_call] = admin.trace(run["run_id"])["tool_calls"]
    result = json.dumps(tool_call["result"])
    assert len(result) < 2 * MIB and "truncated" in result


@pytest.mark.parametrize(
    "header", [None, "Bearer nonsense", "Basic YTpi", "Bearer 键".encode(), "Bearer " + "x" * 9000]
)
def test_a_bad_token_is_challenged(user, header):
    response = Caller(user.url, None).get("/runs", headers=header and {"Authorization": header})
    assert_problem(response, 401, "UNAUTHENTICATED")
    assert response.headers["www-authenticate"].startswith("Bearer")


def test_unknown_routes_and_methods_are_problems_too(user):
    assert_problem(user.get("/runs/"), 404, "NOT_FOUND")
    assert_problem(user.post("/healthz"), 405, "INVALID_REQUEST")
    response = user.request("DELETE", "/runs")
    assert_problem(response, 405, "INVALID_REQUEST", "DELETE")
    assert response.headers["allow"] == "POST, GET"


def test_a_full_queue_says_when_to_come_back(user, operator, org):
    thread = fresh("thread")
    user.pending(user.start({}, "gateway-asks", thread_id=thread))
    operator.put(f"/orgs/{org}/quota", {"max_queued": 1}).raise_for_status()
    user.start({}, "gateway-asks", thread_id=thread)
    response = user.create({}, "gateway-asks")
    assert_problem(response, 429, "QUOTA_EXCEEDED")
    assert int(response.headers["retry-after"]) > 0


def test_a_wait_ends_with_its_time_or_with_the_run(user, model):
    hold = Hold()
    run_id = user.start(model.script(Turn("Done.", hold=hold)))
    hold.wait_reached()
    response = user.get(f"/runs/{run_id}?wait=0.3")
    assert response.json()["status"] == "running" and response.elapsed.total_seconds() >= 0.3
    hold.release()
    assert user.read(f"/runs/{run_id}", wait=60)["status"] == "succeeded"


def test_probes_need_no_token(user):
    assert [Caller(user.url, None).get(path).text for path in ("/healthz", "/readyz")] == ["ok\n"] * 2


def test_requests_are_counted_by_template(stack, user):
    def count(route):
        return stack.metric("gateway", "runstead_http_requests_total", method="GET", route=route, status="404")

    before = count("/runs/{run_id}/trace"), count("unmatched")
    user.get(f"/runs/{fresh('run')}/trace")
    user.get(f"/{fresh('path')}")
    assert (count("/runs/{run_id}/trace"), count("unmatched")) == (before[0] + 1, before[1] + 1)

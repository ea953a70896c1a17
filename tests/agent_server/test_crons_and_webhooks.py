"""Runs that start by the clock, and receivers that are told when a run has ended."""

import json
import queue
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.agent_server.sdk import GO, refusal_of
from tests.harness import until


def test_a_cron_is_created_searched_changed_and_deleted(connect, admin, client):
    crons, end = connect(admin).crons, datetime(2999, 1, 1, tzinfo=UTC)
    made = crons.create(
        "lg_three", schedule="0 9 1 1 *", input=GO, metadata={"a": 1}, timezone="Asia/Tokyo", end_time=end
    )
    assert made["next_run_date"].endswith("-01-01T00:00:00+00:00") and made["payload"]["input"] == GO
    assert crons.search(assistant_id="lg_three", metadata={"a": 1}) == [made] and crons.count(metadata={"a": 2}) == 0

    changed = crons.update(made["cron_id"], enabled=False, metadata={"b": 2}, end_time=None)
    assert (changed["enabled"], changed["end_time"], changed["metadata"]) == (False, None, {"a": 1, "b": 2})
    assert (changed["timezone"], changed["payload"]["input"]) == ("Asia/Tokyo", GO)
    assert refusal_of(crons.update, made["cron_id"], schedule="0 0 30 2 *", enabled=True)[0] == 422
    assert refusal_of(client.crons.search)[0] == 403
    crons.delete(made["cron_id"])
    assert crons.search() == []


def test_a_cron_runs_on_its_thread(connect, admin):
    client = connect(admin)
    thread = client.threads.create()["thread_id"]
    cron = client.crons.create_for_thread(thread, "lg_three", schedule="* * * * * *", input=GO)
    [run, *_] = until(lambda: client.runs.list(thread, status="success"))
    client.crons.delete(cron["cron_id"])
    assert run["metadata"]["cron_id"] == cron["cron_id"]


@pytest.fixture
def receiver():
    bodies = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.put(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/done", bodies
        server.shutdown()


def test_a_webhook_gets_each_run_with_its_values(client, thread, receiver):
    url, bodies = receiver
    for given, notes in (({"input": GO}, ["go", "a"]), ({"command": {"resume": 1}}, ["go", "a", "first: 1"])):
        run = client.runs.create(thread, "lg_asking", webhook=url, **given)
        body = bodies.get(timeout=30)
        assert (body["run_id"], body["status"], body["values"]) == (run["run_id"], "success", {"notes": notes})
    assert "webhook" in refusal_of(client.runs.create, thread, "lg_asking", command={"resume": 2}, webhook=f"{url}2")[1]


def test_a_cron_outlives_its_assistant_and_reads_any_end_time(connect, admin):
    client = connect(admin)
    assistant = client.assistants.create("lg_three")["assistant_id"]
    body = {"assistant_id": assistant, "schedule": "@yearly", "input": GO, "end_time": "2999-01-01T00:00:00"}
    cron = client.http.post("/runs/crons", json=body)
    assert cron["end_time"] == "2999-01-01T00:00:00+00:00"
    assert refusal_of(client.http.post, "/runs/crons", json=body | {"end_time": "9999-12-31T23:59:59-05:00"})[0] == 422

    client.assistants.delete(assistant)
    assert client.crons.update(cron["cron_id"], enabled=False)["enabled"] is False
    [found] = client.crons.search(assistant_id=assistant, select=["cron_id", "now"])
    assert found["cron_id"] == cron["cron_id"] and found["now"] > cron["created_at"]

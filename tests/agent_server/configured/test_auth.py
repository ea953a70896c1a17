"""The project's `Auth` handlers, through LangGraph's SDK."""

import json
import uuid

import grpc
import httpx
import pytest

from runstead.internal.v1.auth_pb2 import AuthenticateRequest
from runstead.internal.v1.auth_pb2_grpc import AuthServiceStub
from tests.harness import Caller, fresh


@pytest.fixture
def ann(with_key):
    return with_key(fresh("user-ann"))


@pytest.fixture
def bob(with_key):
    return with_key(fresh("user-bob"))


def name_of(client):
    return client.http.client.headers["x-api-key"]


def refusal(call, *arguments, **options):
    with pytest.raises(httpx.HTTPStatusError) as raised:
        call(*arguments, **options)
    return raised.value.response


def test_a_key_that_the_handler_refuses_gets_its_reply_and_a_crash_tells_nothing(with_key, stack):
    for key in ("stranger", None):
        reply = refusal(with_key(key).threads.search)
        assert (reply.status_code, reply.json()["detail"]) == (401, "who are you?")
        assert reply.headers["www-authenticate"] == "Basic"
    reply = refusal(with_key("crash").threads.search)
    assert reply.status_code == 500 and "hunter2" not in reply.text and "hunter2" in stack.log("worker")


def test_the_graph_sees_the_user_and_a_caller_cannot_invent_one(ann, sdk):
    forged = {"configurable": {"langgraph_auth_user": {"identity": "root"}}}
    shown = ann.runs.wait(None, "whoami", input={}, config=forged)["results"]
    assert shown == [name_of(ann), "red", ["admin", "approver"], "red"]
    assert sdk.runs.wait(None, "whoami", input={}, config=forged)["results"] is None


def test_handlers_stamp_filter_and_refuse_threads(ann, bob, with_key):
    thread = ann.threads.create(metadata={"owner": name_of(bob)})
    thread_id = thread["thread_id"]
    assert thread["metadata"]["owner"] == name_of(ann)
    assert ([one["thread_id"] for one in ann.threads.search()], bob.threads.search()) == ([thread_id], [])
    assert refusal(bob.threads.get, thread_id).status_code == 404
    assert refusal(bob.runs.create, thread_id, "whoami", input={}).status_code == 404
    held = refusal(ann.threads.delete, thread_id)
    assert (held.status_code, held.json()["detail"]) == (409, f"thread {uuid.UUID(thread_id).hex} is on hold")
    assert refusal(with_key("user-banned").threads.create).status_code == 403


def test_a_filter_narrows_what_an_approver_could_read(ann, with_key, stack):
    thread_id = ann.threads.create()["thread_id"]
    assert with_key(stack.caller("dev", "approver").token).threads.get(thread_id)
    assert refusal(with_key("user-approver").threads.get, thread_id).status_code == 404


def test_a_filter_holds_for_commands_and_subscriptions(ann, with_key):
    def first_line(client):
        with client.http.client.stream("POST", f"{thread}/stream/events", json={"channels": ["lifecycle"]}) as reply:
            return next(reply.iter_lines())

    thread, other = f"/threads/{uuid.uuid4()}", with_key("user-approver")
    start = {"id": 1, "method": "run.start", "params": {"assistant_id": "whoami", "input": {}}}
    respond = {"id": 2, "method": "input.respond", "params": {"interrupt_id": "0" * 32}}
    assert ann.http.post(f"{thread}/commands", json=start)["type"] == "success"
    assert (first_line(ann), first_line(other)) == ("event: lifecycle", ": heartbeat")
    for command in (start, respond):
        assert refusal(other.http.post, f"{thread}/commands", json=command).status_code == 404


def test_contains_shares_an_assistant_with_those_it_lists(ann, bob, with_key):
    shared = ann.assistants.create("toned", context={"tone": "warm"}, metadata={"readers": [name_of(bob)]})
    private = ann.assistants.create("toned")["assistant_id"]
    assert (bob.assistants.search(), bob.assistants.count(), ann.assistants.count()) == ([shared], 1, 2)
    assert bob.runs.wait(None, shared["assistant_id"], input={})["results"] == ["warm"]
    for call in (bob.assistants.get, bob.assistants.get_versions, bob.assistants.get_graph, bob.assistants.delete):
        assert refusal(call, private).status_code == 404
    assert refusal(bob.runs.wait, None, private, input={}).status_code == 404
    assert refusal(bob.assistants.create, "toned", assistant_id=private, if_exists="do_nothing").status_code == 409
    assert "$contains" in refusal(with_key("user-odd").assistants.search).json()["detail"]


def test_the_store_is_open_only_as_far_as_a_handler_goes(ann, bob):
    ann.store.put_item(["notes"], "k", {"text": "cat"})
    bob.store.delete_item(["notes"], "k")
    assert (bob.store.get_item(["notes"], "k"), bob.store.search_items([], query="dog")["items"]) == (None, [])
    assert ann.store.get_item(["notes"], "k")["namespace"] == [name_of(ann), "notes"]
    locked = refusal(ann.store.put_item, ["locked"], "k", {})
    assert (locked.status_code, locked.json()["detail"].splitlines()[0]) == (403, "that is locked")
    assert refusal(ann.store.list_namespaces).status_code == 403


@pytest.mark.parametrize(("name", "roles"), [("user-ann", '["user"]'), ("user-approver", '["approver","user"]')])
def test_the_operator_chooses_the_org_and_only_one_permission_gives_a_role(stack, with_key, name, roles):
    key = fresh(name)
    with_key(key).runs.wait(with_key(key).threads.create()["thread_id"], "whoami", input={})
    [run] = stack.sql("SELECT org_id, roles FROM run_api.agent_runs WHERE created_by = $1", key)
    assert tuple(run) == ("dev", roles)


def test_a_key_opens_nothing_but_the_protocol(stack):
    assert Caller(stack.gateway_urls[0], "user-ann").get("/runs").status_code == 401
    asked = AuthenticateRequest(headers=[{"name": b"x-api-key", "value": b"user-ann"}])
    with pytest.raises(grpc.RpcError, match="does not accept that token"):
        AuthServiceStub(stack.channel()).Authenticate(asked, metadata=[("authorization", "Bearer user-ann")])


def test_erasing_a_thread_erases_its_user(ann, stack):
    thread_id = ann.threads.create()["thread_id"]
    ann.runs.wait(thread_id, "whoami", input={})
    kept = "SELECT FROM run_api.agent_runs WHERE created_by = $1 AND auth_user IS NOT NULL"
    assert stack.sql(kept, name_of(ann))
    stack.caller("dev", "admin").post(f"/threads/{thread_id}/erase").raise_for_status()
    assert not stack.sql(kept, name_of(ann))


def shown_to_handler(call, *arguments, **options):
    """For a user whose name has `echo-ACTION`, the handler refuses that action with the value that it got."""
    reply = refusal(call, *arguments, **options)
    assert reply.status_code == 418
    return json.loads(reply.json()["detail"])


def test_the_run_handler_sees_the_whole_request_and_can_change_it(with_key):
    client = with_key(fresh("user") + "+echo-create_run")
    assistant = client.assistants.create("toned", {"tags": ["t"]}, context={"tone": "warm"})["assistant_id"]
    value = shown_to_handler(client.runs.create, None, assistant, command={"goto": "x"}, after_seconds=3)
    assert value["kwargs"]["config"] == {"tags": ["t"], "configurable": {"tone": "warm"}}
    assert (value["kwargs"]["context"], value["kwargs"]["command"]["goto"]) == ({"tone": "warm"}, "x")
    assert (value["after_seconds"], value["multitask_strategy"], value["if_not_exists"]) == (3, "enqueue", "reject")

    stern = with_key(fresh("user-stern"))
    run = stern.runs.create(stern.threads.create()["thread_id"], "toned", input={}, context={"tone": "warm"})
    assert run["multitask_strategy"] == "reject"
    assert stern.runs.join(run["thread_id"], run["run_id"])["results"] == ["stern"]


def test_a_thread_that_a_run_starts_passes_the_create_handler(ann, with_key):
    thread_id, refused = str(uuid.uuid4()), with_key(fresh("user") + "+echo-create")
    shown = shown_to_handler(refused.runs.create, thread_id, "toned", input={}, if_not_exists="create")
    assert shown["thread_id"] == thread_id
    assert shown_to_handler(refused.threads.create, ttl=5)["ttl"] == {"strategy": "delete", "ttl": 5}
    ann.runs.create(thread_id, "toned", input={}, if_not_exists="create")
    assert ann.threads.get(thread_id)["metadata"]["made_by"] == "handler"


def test_every_way_to_cancel_passes_the_update_handler(with_key):
    client = with_key(fresh("user") + "+echo-update")
    thread_id = client.threads.create()["thread_id"]
    run_id = client.runs.create(thread_id, "toned", input={})["run_id"]
    assert shown_to_handler(client.runs.cancel, thread_id, run_id, action="rollback")["action"] == "rollback"
    for way in ("stream", "join"):
        path = f"/threads/{thread_id}/runs/{run_id}/{way}?cancel_on_disconnect=true"
        assert shown_to_handler(client.http.get, path)["action"] == "interrupt"


def test_pruning_passes_over_what_a_filter_hides(with_key):
    client = with_key(fresh("user-tidy"))
    kept, scrap = (client.threads.create(metadata={"scrap": one})["thread_id"] for one in (False, True))
    assert client.threads.prune([kept, scrap]) == {"pruned_count": 1}
    assert [one["thread_id"] for one in client.threads.search()] == [kept]

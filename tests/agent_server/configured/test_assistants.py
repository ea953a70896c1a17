"""Assistants and the store's routes, through LangGraph's SDK."""

import subprocess
import sys
import uuid
from pathlib import Path

import httpx
import pytest

from tests.harness import fresh


def status_of(call, *arguments, **options):
    with pytest.raises(httpx.HTTPStatusError) as raised:
        call(*arguments, **options)
    return raised.value.response.status_code


def test_a_default_assistant_has_the_id_that_langgraph_dev_gives_it_and_stays_as_it_is(sdk):
    [default] = sdk.assistants.search(graph_id="nested", metadata={"created_by": "system"})
    assistant_id = default["assistant_id"]
    assert assistant_id == "0813419b-f0e6-579e-bdee-18d9fdf48632"
    assert sdk.assistants.get(assistant_id) == default
    assert [one["version"] for one in sdk.assistants.get_versions(assistant_id)] == [1]
    assert status_of(sdk.assistants.update, assistant_id, name="Mine") == 403
    assert status_of(sdk.assistants.delete, assistant_id) == 403


def test_each_update_is_a_version_and_runs_use_the_current_one(sdk):
    made = sdk.assistants.create("toned", {"configurable": {"tone": "dry"}, "tags": ["t"]}, metadata={"a": 1})
    assistant_id = made["assistant_id"]
    assert (made["name"], made["context"], made["description"]) == ("Untitled", {"tone": "dry"}, None)
    second = sdk.assistants.update(assistant_id, context={"tone": "warm"}, metadata={"b": 2}, description="Kind")
    assert (second["version"], second["metadata"]) == (2, {"a": 1, "b": 2})
    assert second["config"] == {"configurable": {"tone": "warm"}, "tags": ["t"]}
    assert sdk.runs.wait(None, assistant_id, input={})["results"] == ["warm"]

    restored = sdk.assistants.set_latest(assistant_id, 1)
    assert restored == {**made, "updated_at": restored["updated_at"]}
    assert sdk.runs.wait(None, assistant_id, input={})["results"] == ["dry"]
    assert sdk.assistants.update(assistant_id, name="Third")["context"] == {"tone": "dry"}
    assert [one["version"] for one in sdk.assistants.get_versions(assistant_id)] == [3, 2, 1]
    assert [one["version"] for one in sdk.assistants.get_versions(assistant_id, {"b": 2})] == [2]
    assert status_of(sdk.assistants.set_latest, assistant_id, 4) == 404


def test_what_cannot_be_created_is_refused(sdk):
    assistant_id = str(uuid.uuid4())
    first = sdk.assistants.create("toned", assistant_id=assistant_id)
    assert sdk.assistants.create("nested", assistant_id=assistant_id, if_exists="do_nothing") == first
    assert status_of(sdk.assistants.create, "toned", assistant_id=assistant_id) == 409
    assert status_of(sdk.assistants.create, "missing") == 404
    assert status_of(sdk.assistants.create, "toned", assistant_id="seven") == 422
    assert status_of(sdk.assistants.create, "toned", {"configurable": {"a": 1}}, context={"a": 2}) == 400


def test_a_search_filters_sorts_selects_and_says_where_to_go_on(sdk, with_key, stack):
    for name in ("Bee", "ant", "Beetle"):
        sdk.assistants.create("toned", name=name, metadata={"kind": "insect"})
    insects = {"metadata": {"kind": "insect"}, "select": ["name"]}
    assert sdk.assistants.search(**insects) == [{"name": name} for name in ("Beetle", "ant", "Bee")]
    by_name = {**insects, "sort_by": "name", "sort_order": "asc", "limit": 2, "response_format": "object"}
    assert sdk.assistants.search(**by_name) == {"assistants": [{"name": "Bee"}, {"name": "Beetle"}], "next": "2"}
    assert sdk.assistants.search(**by_name, offset=2) == {"assistants": [{"name": "ant"}], "next": None}
    assert (sdk.assistants.count(name="bEE"), sdk.assistants.count(graph_id="toned")) == (2, 4)
    assert status_of(sdk.assistants.search, select=["colour"]) == 422
    assert with_key(stack.caller(fresh("org"), "admin").token).assistants.count(graph_id="toned") == 1


@pytest.mark.parametrize("with_threads", [False, True])
def test_deleting_an_assistant_deletes_its_threads_only_on_request(sdk, with_threads):
    assistant_id = sdk.assistants.create("toned")["assistant_id"]
    its, other = (sdk.threads.create()["thread_id"] for _ in range(2))
    sdk.runs.wait(its, assistant_id, input={})
    sdk.runs.wait(other, "toned", input={})
    sdk.assistants.delete(assistant_id, delete_threads=with_threads)
    assert status_of(sdk.assistants.get, assistant_id) == 404
    assert {one["thread_id"] for one in sdk.threads.search()} == ({other} if with_threads else {its, other})


def test_a_graph_is_drawn_to_the_depth_that_is_asked_for(sdk):
    for xray, node in (False, "outer"), (1, "outer:middle"), (True, "outer:middle:inner"):
        drawing = sdk.assistants.get_graph("nested", xray=xray)
        assert {one["id"] for one in drawing["nodes"]} == {"__start__", node, "__end__"}
        assert {"source": "__start__", "target": node} in drawing["edges"]


def test_a_factory_is_drawn_with_its_assistants_settings(sdk):
    assistant_id = sdk.assistants.create("made", context={"tone": "warm"})["assistant_id"]
    assert "warm_assistants_read" in {one["id"] for one in sdk.assistants.get_graph(assistant_id)["nodes"]}


def test_schemas_and_subgraphs_are_described(sdk):
    schemas = sdk.assistants.get_schemas("toned")
    assert (schemas["graph_id"], schemas["context_schema"]["properties"]["tone"]["default"]) == ("toned", "plain")
    for part in ("input", "output", "state"):
        assert set(schemas[f"{part}_schema"]["properties"]) == {"calls", "results"}
    assert list(sdk.assistants.get_subgraphs("nested")) == ["outer"]
    assert list(sdk.assistants.get_subgraphs("nested", recurse=True)) == ["outer", "outer|middle"]
    assert "calls" in sdk.assistants.get_subgraphs("nested", "outer")["outer"]["input_schema"]["properties"]
    assert sdk.assistants.get_subgraphs("nested", "missing") == {}


def test_the_stores_routes_take_every_option(sdk, stack, org, with_key, user):
    store = sdk.store
    store.put_item(["a", "b"], "pet", {"text": "soup", "title": "cat", "n": 1}, index=["title"], ttl=5)
    store.put_item(["a", "c"], "food", {"text": "bread", "n": 2})
    store.put_item(["z"], "plain", {"text": "dog"}, index=False)
    found = store.search_items([], query="dog")["items"]
    assert [(one["key"], one["score"] and round(one["score"])) for one in found] == [
        ("pet", 1),
        ("food", 0),
        ("plain", None),
    ]
    assert [one["key"] for one in store.search_items(["a"], {"n": {"$gt": 1}}, refresh_ttl=False)["items"]] == ["food"]
    assert store.list_namespaces(max_depth=1)["namespaces"] == [["a"], ["z"]]
    assert store.list_namespaces(prefix=["a"], suffix=["c"])["namespaces"] == [["a", "c"]]
    ttls = stack.sql("SELECT key, ttl_seconds FROM run_api.store_items WHERE org_id = $1", org)
    assert dict(ttls) == {"pet": 300, "food": 3600, "plain": 3600}
    assert store.get_item(["a", "b"], "pet")["value"]["n"] == 1
    store.delete_item(["a", "b"], "pet")
    assert store.get_item(["a", "b"], "pet") is None
    assert status_of(store.put_item, ["a"], "k", {}, ttl=-1) == 422
    assert status_of(with_key(user.token).store.search_items, []) == 403


def test_generated_requests_cause_no_error(sdk, admin, tmp_path):
    known = {"assistant_id": sdk.assistants.create("nested")["assistant_id"], "graph_id": "nested"}
    (tmp_path / "schemathesis.toml").write_text("[parameters]\n" + "".join(f'{k} = "{v}"\n' for k, v in known.items()))
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{admin.url}/langgraph/openapi.json"),
        *("--url", admin.url, "--include-path-regex", "^/langgraph/(assistants|store)"),
        *("--header", f"x-api-key: {admin.token}", "--checks", "not_a_server_error", "--phases", "fuzzing"),
        *("--max-examples", "10", "--seed", "1", "--generation-database", "none", "--suppress-health-check", "all"),
    ]
    done = subprocess.run(command, cwd=tmp_path, env={"NO_PROXY": "*"}, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0 and "Tested: 17" in done.stdout, done.stdout + done.stderr

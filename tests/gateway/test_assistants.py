"""Assistants through the native API. `tests/agent_server` has them through LangGraph's SDK."""

from tests.harness import fresh, until


def test_an_assistant_is_read_by_its_org_and_changed_only_by_its_creator_or_an_admin(stack, org, user, admin, auditor):
    made = user.post("/assistants", {"agent": "support", "context": {"id": 9007199254740993}})
    path = f"/assistants/{made.json()['assistant_id']}"
    colleague, stranger = stack.caller(org, "user", subject="colleague"), stack.caller(fresh("org"), "admin")
    assert (made.status_code, colleague.read(path)["context"]) == (201, {"id": 9007199254740993})

    changes = [("POST", f"{path}/versions", {}), ("PUT", f"{path}/version", {"version": 1}), ("DELETE", path, None)]
    reads = [("GET", path, None), ("GET", f"{path}/graph", None), ("POST", f"{path}/versions/search", {})]
    assert {colleague.request(method, to, json=body).status_code for method, to, body in changes} == {403}
    assert {stranger.request(method, to, json=body).status_code for method, to, body in changes + reads} == {404}
    assert stranger.post("/assistants/search", {"name": "Untitled"}).json()["total"] == 0
    assert [admin.request(method, to, json=body).status_code for method, to, body in changes] == [201, 200, 200]
    assert user.get(path).json()["code"] == "ASSISTANT_NOT_FOUND"
    actions = {"assistant.created", "assistant.changed", "assistant.deleted"}
    until(lambda: actions <= {entry["action"] for entry in auditor.read("/audit")["entries"]})


def test_a_declared_agent_has_a_default_assistant_with_a_drawing(user):
    [default] = user.post("/assistants/search", {"agent": "support"}).json()["assistants"]
    assert (default["metadata"], default["created_by"]) == ({"created_by": "system"}, None)
    drawing = user.read(f"/assistants/{default['assistant_id']}/graph")["graph"]
    assert {"model", "tools"} <= {node["id"] for node in drawing["nodes"]}

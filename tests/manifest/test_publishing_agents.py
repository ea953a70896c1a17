import functools
import json

import asyncpg
import pytest

from tests.harness import fresh, together, until

AGENT = {"prompt": "Never say medlar.", "tools": ["refund_order", "lookup_order"], "limits": {"max_cost_usd": "1.50"}}


def versions(caller, slug, **params):
    return caller.read(f"/agents/{slug}/versions", **params)["versions"]


def all_pages(caller, path, things, **params):
    pages = [caller.read(path, **params)]
    while token := pages[-1].get("next_page_token"):
        pages.append(caller.read(path, **params, page_token=token))
    return [page[things] for page in pages]


def listed(caller, **params):
    return {agent["slug"]: agent for page in all_pages(caller, "/agents", "agents", **params) for agent in page}


def test_only_new_content_makes_a_version(admin, slug):
    respelt = {
        "model": "default",
        "tools": ["lookup_order", "refund_order"],
        "prompt": AGENT["prompt"],
        "limits": {"max_cost_usd": "1.5", "max_execution_steps": 100},
    }
    replies = [admin.put(f"/agents/{slug}", body) for body in (AGENT, respelt, AGENT | {"prompt": "Hi."}, AGENT)]
    assert [(reply.status_code, reply.json()["version"]) for reply in replies] == [
        (201, 1),
        (200, 1),
        (201, 2),
        (201, 3),
    ]
    assert [one["definition"]["prompt"] for one in versions(admin, slug)] == [AGENT["prompt"], "Hi.", AGENT["prompt"]]


def test_a_definition_that_was_read_can_be_published_unchanged(admin, slug):
    published = admin.put(f"/agents/{slug}", AGENT | {"tool_approval_mode": "always_ask"}).json()
    assert published["definition"]["tool_approval_mode"] == "always_ask"
    assert admin.put(f"/agents/{slug}", published["definition"]).status_code == 200


def test_the_same_content_at_once_makes_one_version(admin, slug):
    replies = together(*[lambda: admin.put(f"/agents/{slug}", AGENT)] * 12)
    assert sorted(reply.status_code for reply in replies) == [200] * 11 + [201]


def test_different_content_at_once_loses_no_version(admin, slug):
    replies = together(*[functools.partial(admin.put, f"/agents/{slug}", {"prompt": f"No. {n}"}) for n in range(12)])
    assert sorted(reply.json()["version"] for reply in replies) == list(range(1, 13))


@pytest.mark.parametrize("table", ["agent_versions", "skill_versions"])
@pytest.mark.parametrize("statement", ["UPDATE {} SET created_by = 'x'", "DELETE FROM {}"])
def test_the_service_itself_cannot_change_a_version(stack, table, statement):
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        stack.sql(statement.format(table), role="manifest")


def test_an_orgs_own_agent_wins_and_stays_its_own(stack, admin, operator, slug):
    neighbour, private = stack.caller(fresh("org"), "admin"), fresh("agent")
    assert operator.put(f"/agents/{slug}?shared=true", {"prompt": "Shared."}).status_code == 201
    for name in (slug, private):
        admin.put(f"/agents/{name}", {"prompt": "Ours."})
    for caller, prompt in [(admin, "Ours."), (neighbour, "Shared.")]:
        assert listed(caller)[slug]["definition"]["prompt"] == prompt
        assert [one["definition"]["prompt"] for one in versions(caller, slug)] == [prompt]
    assert listed(operator, shared="true")[slug]["created_by"] == "operator"
    assert listed(neighbour)[slug].get("created_by") is None
    assert private not in listed(neighbour)
    assert neighbour.get(f"/agents/{private}/versions").json()["code"] == "AGENT_NOT_FOUND"


@pytest.mark.parametrize("role", ["user", "approver", "auditor", "admin", "operator"])
def test_each_role_publishes_and_sees_only_what_it_may(stack, org, admin, slug, role):
    caller = stack.caller(org, role)
    admin.put(f"/agents/{slug}", AGENT)
    assert caller.put(f"/agents/{slug}", AGENT).status_code == (200 if role == "admin" else 403)
    assert caller.put(f"/agents/{slug}?shared=true", AGENT).status_code == (201 if role == "operator" else 403)
    for shown in (listed(caller)[slug], versions(caller, slug)):
        assert ("medlar" in json.dumps(shown)) == (role in ("auditor", "admin", "operator"))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"tools": ["refund_ordr"]}, "no tool 'refund_ordr'; the nearest is 'refund_order'"),
        ({"model": "openai:gpt-4.1"}, "no model 'openai:gpt-4.1'"),
        ({"mcps": ["absent"]}, "no MCP server 'absent'"),
        ({"graph": "./mine.py:graph"}, "graph: './mine.py:graph' is not a name"),
        ({"skills": ["./skills/policy"]}, "skills.0: './skills/policy' is not a name"),
        ({"skills": ["absent"]}, "no skill 'absent'"),
        ({"limits": {"max_execution_steps": 0}}, "limits.max_execution_steps: must be greater"),
        ({"limits": {"max_cost_usd": "1e-999999"}}, "limits.max_cost_usd"),
    ],
)
def test_a_bad_definition_is_refused_and_leaves_nothing(admin, slug, body, cause):
    reply = admin.put(f"/agents/{slug}", body)
    assert reply.status_code == 400 and cause in reply.json()["detail"]
    assert admin.get(f"/agents/{slug}/versions").status_code == 404


def test_what_is_reserved_does_not_exist_for_other_orgs(stack, admin, slug):
    patron = stack.caller("manifest-patron", "admin")
    assert patron.put(f"/agents/{slug}", {"model": "manifest-premium"}).status_code == 201
    assert admin.put(f"/agents/{slug}", {"model": "manifest-premium"}).status_code == 400
    assert "manifest-premium" not in admin.put(f"/agents/{slug}", {"model": "manifest-premiu"}).text
    assert "manifest-vip" in listed(patron) and "manifest-vip" not in listed(admin)
    assert admin.get("/agents/manifest-vip/versions").status_code == 404


def test_pages_are_bounded_in_count_and_bytes(admin, slug):
    for n in range(7):
        admin.put(f"/agents/{slug}", {"prompt": str(n) * 500_000})
    for size, expected in [(3, [[7, 6, 5], [4, 3, 2], [1]]), (50, [[7, 6, 5, 4, 3], [2, 1]])]:
        pages = all_pages(admin, f"/agents/{slug}/versions", "versions", page_size=size)
        assert [[one["version"] for one in page] for page in pages] == expected
    assert list(listed(admin, page_size=2)) == sorted(listed(admin))


def test_each_new_version_is_audited_without_its_prompt(stack, org, admin, slug):
    for body in (AGENT, AGENT, {"prompt": "Hi."}):
        admin.put(f"/agents/{slug}", body)
    until(lambda: not stack.sql("SELECT FROM manifest.outbox WHERE org_id = $1", org))
    entries = admin.read("/audit")["entries"]
    assert sorted((e["actor"], e["action"], e["details"]["version"]) for e in entries) == [
        ("admin", "agent.published", 1),
        ("admin", "agent.published", 2),
    ]
    assert "medlar" not in json.dumps(entries)

import functools

import pytest

from tests.harness import fresh, together


@pytest.fixture
def name():
    return fresh("skill")


def skill(name, body):
    return {"content": f"---\nname: {name}\ndescription: When to refund.\n---\n{body}\n"}


def body_of(resolved):
    [bound] = resolved.skills
    return bound.files["SKILL.md"].splitlines()[-1]


def test_line_endings_make_no_new_version(admin, name):
    first = admin.put(f"/skills/{name}", skill(name, "30 days."))
    windows = "\ufeff" + skill(name, "30 days.")["content"].replace("\n", "\r\n")
    again = admin.put(f"/skills/{name}", {"files": {"SKILL.md": windows}})
    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json()["skill"] == again.json()["skill"]


def test_a_changed_skill_gives_its_agents_a_new_version(admin, org, resolve, slug, name):
    admin.put(f"/skills/{name}", skill(name, "30 days."))
    admin.put(f"/agents/{slug}", {"skills": [name]})
    admin.put(f"/agents/{fresh('bystander')}", {})
    assert admin.put(f"/skills/{name}", skill(name, "14 days.")).json()["updated_agents"] == [slug]
    newest, pinned = resolve((org, slug), (org, slug, {"version": 1, "shared": False}))
    assert (newest.pin.version, body_of(newest), body_of(pinned)) == (2, "14 days.", "30 days.")


def test_a_shared_skill_changes_an_orgs_agent_only_when_the_org_asks(admin, operator, org, resolve, slug, name):
    operator.put(f"/skills/{name}?shared=true", skill(name, "30 days."))
    admin.put(f"/agents/{slug}", {"skills": [name]})
    operator.put(f"/skills/{name}?shared=true", skill(name, "14 days."))
    assert body_of(*resolve((org, slug))) == "30 days."
    assert admin.put(f"/agents/{slug}", {"skills": [name]}).status_code == 201
    assert body_of(*resolve((org, slug))) == "14 days."


def test_an_orgs_skill_replaces_the_shared_one_in_its_own_agents_only(admin, operator, org, resolve, slug, name):
    shared = fresh("agent")
    operator.put(f"/skills/{name}?shared=true", skill(name, "Theirs."))
    operator.put(f"/agents/{shared}?shared=true", {"skills": [name]})
    admin.put(f"/agents/{slug}", {"skills": [name]})
    admin.put(f"/skills/{name}", skill(name, "Ours."))
    assert [body_of(agent) for agent in resolve((org, slug), (org, shared))] == ["Ours.", "Theirs."]


def test_no_agent_misses_a_skill_that_changes_while_it_is_published(admin, org, resolve, name):
    admin.put(f"/skills/{name}", skill(name, "Old."))
    slugs = [fresh("agent") for _ in range(10)]
    calls = [functools.partial(admin.put, f"/agents/{slug}", {"skills": [name]}) for slug in slugs]
    calls.insert(5, lambda: admin.put(f"/skills/{name}", skill(name, "New.")))
    together(*calls)
    assert {body_of(agent) for agent in resolve(*[(org, slug) for slug in slugs])} == {"New."}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "give the text of SKILL.md"),
        ({"content": "No front matter."}, "SKILL.md:1: must start with"),
        ({"content": '---\nname: "\\U99999999"\n---\n'}, "out of range"),
        ({"content": f"---\nx: [{'a,' * 100_000}]\n---\n"}, "over 8192 characters"),
        (skill("another", ""), "names the skill 'another'"),
        (skill("policy", "") | {"files": {"../outside.md": ""}}, "not a path inside"),
    ],
)
def test_a_bad_skill_is_refused(admin, body, cause):
    reply = admin.put("/skills/policy", body)
    assert reply.status_code == 400 and cause in reply.json()["detail"]


def test_an_agents_skills_are_bounded_together(admin, slug):
    names = [fresh("skill") for _ in range(3)]
    for name in names:
        admin.put(f"/skills/{name}", skill(name, "x" * 800_000))
    assert admin.put(f"/agents/{slug}", {"skills": names[:2]}).status_code == 201
    assert "bytes together" in admin.put(f"/agents/{slug}", {"skills": names}).json()["detail"]

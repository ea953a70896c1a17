import pytest

SKILL = "---\nname: refund-policy\ndescription: When to refund.\nlicense: MIT\n---\n\nWithin 30 days.\n"
PROJECT = {
    "runstead.yaml": "models: {default: {model: 'a:b'}}\nagents: {support: {skills: [./policy]}}",
    "policy/SKILL.md": SKILL,
    "policy/references/eu.md": "Fourteen days.\nNo reason needed.\n",
}


def test_an_agent_names_the_skill_in_its_folder(load):
    project = load(PROJECT)
    skill = project.skills["refund-policy"]
    assert project.agents["support"].skills == ("refund-policy",)
    assert (skill.description, list(skill.files)) == ("When to refund.", ["SKILL.md", "references/eu.md"])


def test_the_hash_is_the_same_for_a_windows_checkout(load):
    windows = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in PROJECT.items()}
    assert load(PROJECT).skills == load(windows).skills


def test_trailing_blanks_do_not_change_the_hash(load):
    saved = [SKILL, SKILL.rstrip(), SKILL + "\n \n", SKILL.replace("\n", " \n")]
    assert len({load(PROJECT | {"policy/SKILL.md": text}).skills["refund-policy"].content_hash for text in saved}) == 1


def test_the_hash_covers_every_file(load):
    before = load(PROJECT).skills["refund-policy"].content_hash
    assert load({"policy/references/eu.md": "Thirty days."}).skills["refund-policy"].content_hash != before


def test_only_visible_text_files_are_kept(load):
    clean = load(PROJECT)
    cluttered = load({"policy/.DS_Store": b"\0", "policy/__pycache__/a.pyc": b"\0", "policy/logo.png": b"\x89PNG"})
    assert cluttered.skills == clean.skills
    [warning] = cluttered.warnings
    assert "logo.png" in warning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Refunds", ":1: must start with a name and a description"),
        (SKILL.replace("refund-policy", "Refund Policy"), ":2: name: must be at most 64 lower-case letters"),
        (SKILL.replace("description: When to refund.\n", ""), ": description: is required"),
        (SKILL.replace("When to refund.", "x" * 1025), ":3: description: "),
        (SKILL.replace("When to", "Use when: to"), ":3: not valid YAML"),
    ],
    ids=["no-front-matter", "name", "no-description", "long-description", "colon"],
)
def test_a_mistake_is_reported_with_its_place(mistake, text, message):
    assert mistake(PROJECT | {"policy/SKILL.md": text}).startswith(f"policy/SKILL.md{message}")


def test_a_missing_folder_is_reported_where_it_is_named(mistake):
    message = mistake({"runstead.yaml": PROJECT["runstead.yaml"]})
    assert message == "runstead.yaml:2: agents.support.skills.0: there is no folder './policy'"


def test_two_skills_cannot_share_a_name(mistake):
    both = PROJECT["runstead.yaml"].replace("./policy", "./policy, ./other")
    assert "different skill named" in mistake(PROJECT | {"runstead.yaml": both, "other/SKILL.md": SKILL})

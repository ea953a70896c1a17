import json
import subprocess
import sys
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runstead.internal.project import AgentDefinition, Limits, ProjectError
from runstead.v1 import agent_service_pb2

PROJECT = """\
models:
  default:
    model: openai:gpt-4.1-mini
    api_key_env: OPENAI_API_KEY
    price: {input_per_million: 0.1, output_per_million: "1.60"}
    params: {temperature: 0.2, user: "7", store: False, stop: [END]}
tools: [./tools.py]
graphs: {triage: "./triage.py:graph"}
mcp_servers:
  crm: {command: python, args: [./crm.py, --port, 080], read_only: [find]}
agents:
  support:
    prompt: |
      Settle tickets.
      Be kind.
    tools: [refund, lookup]
    mcps: [crm]
    limits: {max_execution_steps: 12}
  triage:
    graph: triage
access:
  tools: {refund: [acme, no, 1.10]}
"""


def changed(old, new):
    assert old in PROJECT
    return {"runstead.yaml": PROJECT.replace(old, new, 1)}


def test_each_value_gets_the_type_of_its_field(load):
    project = load({"runstead.yaml": PROJECT})
    assert project.models["default"].price.input_per_million == Decimal("0.1")
    assert project.models["default"].params == {"temperature": 0.2, "user": "7", "store": False, "stop": ["END"]}
    assert project.mcp_servers["crm"].args == ("./crm.py", "--port", "080")
    assert project.access.tools["refund"] == ("acme", "no", "1.10")


def test_defaults_are_filled_in(load):
    project = load(changed("    mcps: [crm]\n", "    mcps:\n"))
    support = project.agents["support"]
    assert (support.model, support.mcps, support.tool_approval_mode) == ("default", (), "default")
    assert (support.limits.max_execution_steps, support.limits.max_crashes) == (12, 5)
    assert project.mcp_servers["crm"].transport == "stdio"
    assert project.agents["triage"].model is None


def test_access_reserves_only_what_it_lists(load):
    access = load({"runstead.yaml": PROJECT}).access
    assert access.allows("acme", "tools", "refund") and access.allows("other", "tools", "lookup")
    assert not access.allows("other", "tools", "refund")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + PROJECT,
        PROJECT.replace("\n", "\r\n"),
        PROJECT.replace("\n", " \t\n"),
        f"\n\n---\n{PROJECT}\n\n",
        PROJECT.replace("[refund, lookup]", "[lookup, refund, lookup]"),
    ],
    ids=["bom", "crlf", "trailing-blanks", "blank-lines", "reordered"],
)
def test_how_the_file_was_saved_changes_nothing(load, saved):
    assert load({"runstead.yaml": saved}) == load({"runstead.yaml": PROJECT})


def test_anchors_and_merges_work(load):
    agents = "agents:\n  one: &one {prompt: Hi, tools: [t]}\n  two: {<<: *one, prompt: Yo}"
    two = load({"runstead.yaml": "models: {default: {model: 'a:b'}}\n" + agents}).agents["two"]
    assert (two.prompt, two.tools) == ("Yo", ("t",))


def test_json_is_yaml_too(load):
    text = json.dumps({"models": {"default": {"model": "a:b"}}, "agents": {"one": {"prompt": "Hi 🙂"}}})
    assert load({"runstead.yaml": text}).agents["one"].prompt == "Hi 🙂"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("agents:", "Agents:", "11: Agents: unknown key; the nearest is 'agents'"),
        ("max_execution_steps", "max_steps", "18: agents.support.limits.max_steps: unknown key; the nearest is 'max_"),
        ("  triage:\n", "  support:\n", "19: agents.support: the key appears twice, first on line 12"),
        ("steps: 12", "steps: 0", "18: agents.support.limits.max_execution_steps: must be greater than or equal to 1"),
        ("steps: 12", "steps: true", "18: agents.support.limits.max_execution_steps: must be a whole number"),
        ("[refund, lookup]", "refund, lookup", "16: agents.support.tools: must be a list"),
        ("million: 0.1", "million: $0.10", "5: models.default.price.input_per_million: must be a number"),
        ("million: 0.1", "million: NaN", "5: models.default.price.input_per_million: must be a finite number"),
        ("openai:gpt", "gpt", "3: models.default.model: 'gpt-4.1-mini' is not provider:name"),
        ("triage.py:graph", "triage.py", "8: graphs.triage: './triage.py' is not file:variable"),
        ("command: python", "transport: stdio", "10: mcp_servers.crm: the stdio transport needs 'command'"),
        ("[crm]", "[cmr]", "17: agents.support.mcps: the project has no MCP server 'cmr'; the nearest is 'crm'"),
        ("  default:", "  main:", "12: agents.support.model: the project has no model 'default'; the nearest is 'ma"),
        ("tools: {refund", "models: {refund", "22: access.models.refund: the project has no model 'refund'"),
        ("graph: triage", "{graph: triage, prompt: Hi}", "19: agents.triage: an agent with a graph takes no 'prompt'"),
        ("  support:", "  a/b:", "12: agents.a/b: 'a/b' is not a name"),
        ("    mcps", "\tmcps", "17: not valid YAML at column 1: found a tab; use spaces"),
        ("[./tools.py]", "!!python/name:os.getcwd", "7: tools: the tag "),
        ("graph: triage", 'description: "\\0"', "20: agents.triage.description: contains NUL"),
    ],
)
def test_a_mistake_is_reported_with_its_place(mistake, old, new, message):
    assert mistake(changed(old, new)).startswith(f"runstead.yaml:{message}")


def test_a_key_in_place_of_its_variable_is_not_repeated(mistake):
    message = mistake(changed("OPENAI_API_KEY", "sk-very-secret"))
    assert "api_key_env" in message and "very-secret" not in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PROJECT.encode("utf-16"), "save it as UTF-8"),
        ("#" * (2**20 + 1), "over 1048576 bytes"),
        ("[" * 5000, "nested too deeply"),
        ("tools: &loop [*loop]", "over 64 levels"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "100000 values"),
        ("- a list", "must be a mapping"),
        ("# nothing yet\n", "the file is empty"),
    ],
    ids=["utf-16", "large", "deep", "recursive", "aliases", "list", "empty"],
)
def test_a_file_that_is_no_project_is_refused(mistake, content, cause):
    assert cause in mistake({"runstead.yaml": content})


def test_a_folder_without_a_project_says_what_to_do(mistake):
    assert "runstead init" in mistake({})


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, len(PROJECT)), st.integers(0, 30), st.text("[]{}:,&*!|>?-#'\"\\%@ \n\t\x01aU9", max_size=4))
def test_any_slip_gives_a_project_or_a_message_that_names_the_file(load, start, length, typed):
    try:
        load({"runstead.yaml": PROJECT[:start] + typed + PROJECT[start + length :]})
    except ProjectError as error:
        assert str(error).startswith("runstead.yaml")


def test_the_api_has_the_same_keys_as_the_file():
    assert set(agent_service_pb2.AgentDefinition.DESCRIPTOR.fields_by_name) == set(AgentDefinition.model_fields)
    assert set(agent_service_pb2.AgentLimits.DESCRIPTOR.fields_by_name) == set(Limits.model_fields)


def test_reading_a_project_loads_no_langchain():
    code = "import sys, runstead.internal.project; print([name for name in sys.modules if name.startswith('lang')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"

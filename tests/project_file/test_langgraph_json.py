import json
import os
import sys

import pytest

from runstead.internal.project import ProjectError

GRAPHS = {"agent": "./src/agent/graph.py:graph"}


def config(**keys):
    return {"langgraph.json": json.dumps({"graphs": GRAPHS, **keys})}


def test_each_graph_is_an_agent_of_the_same_name(load):
    graphs = {"Deep Researcher": {"path": ".\\deep.py:make", "description": "Digs."}, "plain": "pkg.mod:graph"}
    project = load(config(graphs=graphs))
    assert project.graphs == {"Deep Researcher": "./deep.py:make", "plain": "pkg.mod:graph"}
    assert [(slug, agent.graph, agent.description) for slug, agent in project.agents.items()] == [
        ("Deep Researcher", "Deep Researcher", "Digs."),
        ("plain", "plain", ""),
    ]
    assert project.warnings == ()


def test_local_dependencies_become_importable(load, tmp_path):
    files = {"src/agent/graph.py": "", "libs/shop/__init__.py": ""}
    project = load(config(dependencies=[".", "./libs/shop"]) | files)
    assert {tmp_path, tmp_path / "src", tmp_path / "libs"} <= set(project.import_paths)


def test_what_is_not_supported_is_named(load):
    graphs = {"agent": {"path": "./a.py:g", "config": {}}}
    auth = {"path": "./auth.py:auth", "openapi": {}}
    project = load(config(graphs=graphs, ui={}, auth=auth, dependencies=[".", "numpy>=2"], env=".env.gone"))
    names = ["'ui'", "'graphs.agent.config'", "'auth.openapi'", "numpy>=2", ".env.gone"]
    assert all(name in warning for name, warning in zip(names, project.warnings, strict=True))


def test_the_store_is_configured_as_for_langgraphs_own_server(load):
    store = {"index": {"embed": "openai:text-embedding-3-small", "dims": 1536}, "ttl": {"default_ttl": 90}}
    project = load(config(store=store))
    assert (project.store.index.fields, project.store.ttl.default_ttl, project.warnings) == (("$",), 90, ())
    with pytest.raises(ProjectError, match=r"store\.index\.dims"):
        load(config(store={"index": {"embed": "./embed.py:embed"}}))


def test_runstead_yaml_wins(load):
    assert load(config() | {"runstead.yaml": "agents: {}"}).agents == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"graphs": {"a": "./a.py:g"} // mine\n}', "langgraph.json:2: not valid JSON"),
        ('{"graphs": {"a": "./a.py:g", "a": "./b.py:g"}}', "langgraph.json: the key 'a' appears twice"),
        ('{"Graphs": {"a": "./a.py:g"}}', "langgraph.json: Graphs: unknown key; the nearest is 'graphs'"),
        ('{"graphs": {"a": {"description": "x"}}}', "langgraph.json: graphs.a.path: is required"),
        ('{"graphs": {"a": "./a.py:g"}, "dependencies": ["./gone"]}', "langgraph.json: dependencies: there is no fol"),
        ('{"graphs": {"a": "./a.py:g"}, "env": [1]}', "langgraph.json: env: must be the path of a .env file"),
        ("{}", "langgraph.json: graphs: must name a graph"),
    ],
)
def test_a_mistake_is_reported_with_its_place(mistake, text, message):
    assert mistake({"langgraph.json": text}).startswith(message)


def test_env_may_be_a_mapping(load):
    assert load(config(env={"REGION": "eu", "PORT": 80})).environment == {"REGION": "eu", "PORT": "80"}


def test_an_env_file_may_come_from_windows(load):
    text = '\ufeffFIRST=1\r\n\r\n# a note\r\nexport SECOND = "two words" # why\r\nTHIRD=${FIRST}0\r\n'
    project = load(config(env="./.env.local") | {".env.local": text})
    assert project.environment == {"FIRST": "1", "SECOND": "two words", "THIRD": "10"}


@pytest.mark.parametrize("line", ['KEY="sk-secret', "KEY: sk-secret", "KEY:sk-secret", "set KEY=sk-secret"])
def test_a_bad_env_line_is_located_but_not_shown(mistake, line):
    message = mistake(config() | {".env": f"FIRST=1\n\n\n{line}\n"})
    assert message.startswith(".env:4: expected NAME=value") and "secret" not in message


def test_a_variable_that_is_set_already_wins(load, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"REGION": "us"})
    monkeypatch.setattr(sys, "path", list(sys.path))
    load(config(env={"REGION": "eu", "TIER": "gold"})).activate()
    assert (os.environ["REGION"], os.environ["TIER"], sys.path[0]) == ("us", "gold", str(tmp_path))

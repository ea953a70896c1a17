"""Importing a project's code."""

from dataclasses import replace

import pytest

from runstead.worker.project.code import tool_names

TOOL = '''
from langchain_core.tools import tool

print("importing")

@tool
def lookup(order: str) -> str:
    """Look up an order."""
    return order
'''


def graph_file(imports="", result="'done'"):
    return f"""
from langgraph.graph import START, StateGraph
{imports}

graph = StateGraph(dict).add_node("only", lambda state: {{"result": {result}}}).add_edge(START, "only")
"""


async def result_of(loaded, slug="agent"):
    async with (await loaded.assemble(slug)).agent.open_graph({}, None, None) as graph:
        return (await graph.ainvoke({}))["result"]


@pytest.mark.parametrize(
    ("path", "listed", "module"),
    [
        ("shop.py", "./shop.py", "shop"),
        ("shop.py", "shop", "shop"),
        ("shop/orders.py", "./shop/orders.py", "shop.orders"),
        ("shop/orders.py", "shop.orders", "shop.orders"),
        ("shop/__init__.py", "./shop", "shop"),
    ],
)
def test_a_tool_file_runs_once_although_a_graph_imports_it_too(load, capsys, path, listed, module):
    project = {"tools": [listed], "graphs": {"flow": "./flow.py:graph"}}
    loaded = load({"runstead.yaml": project, path: TOOL, "flow.py": graph_file(f"from {module} import lookup")})
    assert tool_names(loaded.project) == ["lookup"]
    assert capsys.readouterr().out == "importing\n"


def test_a_file_named_like_a_library_is_loaded_and_leaves_the_library_alone(load):
    loaded = load({"runstead.yaml": {"tools": ["./email.py"]}, "email.py": TOOL})
    assert tool_names(loaded.project) == ["lookup"]
    assert hasattr(__import__("email"), "message_from_string")


def test_listing_the_tools_imports_no_graph(load):
    loaded = load({"runstead.yaml": {"tools": ["./shop.py"]}, "shop.py": TOOL, "flow.py": "raise KeyError('API_KEY')"})
    assert tool_names(replace(loaded.project, graphs={"flow": "./flow.py:graph"})) == ["lookup"]


def test_tools_in_a_list_are_offered(load):
    loaded = load({"runstead.yaml": {"tools": ["./kit.py"]}, "kit.py": TOOL + "kit = [lookup]\ndel lookup"})
    assert tool_names(loaded.project) == ["lookup"]


async def test_a_langgraph_project_gets_its_local_dependencies_and_its_variables(load):
    imports = "import os\nfrom .words import FIRST\nfrom desk.words import FIRST\nfrom kit import SECOND"
    loaded = load(
        {
            "langgraph.json": {
                "dependencies": [".", "./libs/kit"],
                "graphs": {"agent": "./src/desk/graph.py:graph", "other": "./apps/other/graph.py:graph"},
                "env": "./settings.env",
            },
            "settings.env": "THIRD_WORD=three",
            "src/desk/__init__.py": "",
            "src/desk/words.py": "FIRST = 'one'",
            "src/desk/graph.py": graph_file(imports, "[FIRST, SECOND, os.environ['THIRD_WORD']]"),
            "libs/kit/__init__.py": "SECOND = 'two'",
            "apps/other/graph.py": graph_file(result="'the other graph.py'"),
        }
    )
    assert await result_of(loaded) == ["one", "two", "three"]
    assert await result_of(loaded, "other") == "the other graph.py"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("\nimport not_installed", "flow.py:2: ModuleNotFoundError: No module named 'not_installed'"),
        ("def broken(:", "flow.py:1: SyntaxError"),
        ("import os\nos.environ['NEVER_SET']", "flow.py:2: KeyError: 'NEVER_SET'"),
        ("import inner", "inner.py:1: ZeroDivisionError"),
        ("raise SystemExit(0)", "flow.py:1: SystemExit: 0"),
        ("other = 1", "has no attribute 'graph'"),
        ("graph = 7", "expected a graph or a StateGraph, but got int"),
        ("def graph(model, tools): ...", "this needs model, tools"),
        ("from langgraph.graph import StateGraph\ngraph = StateGraph(dict)", "must have an entrypoint"),
        (None, "there is no file"),
    ],
)
def test_a_graph_that_cannot_be_loaded_is_reported_with_file_and_cause(load, source, expected):
    files = {"langgraph.json": {"graphs": {"agent": "./flow.py:graph"}}, "inner.py": "1 / 0"}
    with pytest.raises(SystemExit) as stopped:
        load({**files, "flow.py": source} if source else files)
    assert str(stopped.value).startswith("Cannot load the graph 'agent' from ./flow.py:graph: ")
    assert expected in str(stopped.value)


def test_two_tools_of_one_name_are_refused(load):
    with pytest.raises(SystemExit, match=r"second\.py.*another tool is named 'lookup'"):
        load({"runstead.yaml": {"tools": ["./first.py", "./second.py"]}, "first.py": TOOL, "second.py": TOOL})


def test_a_broken_graph_stops_the_worker_with_one_message(start_worker):
    worker = start_worker(
        {"langgraph.json": '{"graphs": {"agent": "./flow.py:graph"}}', "flow.py": "import not_installed"}
    )
    assert worker.returncode == 1
    assert "flow.py:1: ModuleNotFoundError: No module named 'not_installed'" in worker.stderr
    assert "Traceback" not in worker.stderr

"""How far the worker relies on other libraries' insides, and what it does when those change."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import runstead.sdk
import runstead.worker

WORKER = Path(runstead.worker.__file__).parent
# Documented parts of the standard library that only look private.
PUBLIC = {"_asdict", "_replace", "_fields", "_make", "_field_defaults", "_exit"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in PUBLIC


def private_names(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom(module=module) if not module.startswith(("runstead", "__future__")):
                yield from filter(is_private, [*module.split("."), *(alias.name for alias in node.names)])
            case ast.Attribute(value=owner, attr=name) if ast.unparse(owner) not in ("self", "cls", "super()"):
                yield from filter(is_private, [name])
            case ast.Constant(value=str(text)) if text.startswith("__pregel"):
                yield text


def test_other_libraries_private_names_are_used_only_in_one_package():
    files = [*WORKER.rglob("*.py"), *Path(runstead.sdk.__file__).parent.glob("*.py")]
    users = {path: names for path in files if (names := set(private_names(path.read_text())))}
    assert {path.parent for path in users} == {WORKER / "graphs" / "private"}, users


def test_the_kernel_runs_without_langchain():
    program = """
import sys
import runstead.worker.effects.guard, runstead.worker.runtime.intake
print([name for name in sys.modules if name.startswith("lang")])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


# Each stands for a release in which the library no longer goes through what the worker wraps.
CHANGES = {
    "langgraph": "from langgraph.pregel import _runner; del _runner.arun_with_retry",
    "langchain-core": "from langchain_core.tools import BaseTool; BaseTool._filter_injected_args = lambda _, a: a",
}


@pytest.mark.parametrize("library", CHANGES)
def test_a_worker_refuses_to_start_when_a_guarantee_fails_its_probe(library, start_worker):
    worker = start_worker({"runstead.yaml": "tools: [./change.py]", "change.py": CHANGES[library]})
    assert worker.returncode == 1 and "Traceback" not in worker.stderr
    assert f"With {library} " in worker.stderr and "the worker cannot ensure that" in worker.stderr

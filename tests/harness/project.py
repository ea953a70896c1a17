"""Merges the fragments in tests/project into one project."""

import shutil
from pathlib import Path
from string import Template

import yaml

FRAGMENTS = Path(__file__).parent.parent / "project"


def write_project(folder, variables, fragments=None, extra=None, files=None):
    """`fragments` are names such as "base" (default: all), `extra` is one more as a dict, `files` is text by path."""
    shutil.copytree(FRAGMENTS, folder, ignore=shutil.ignore_patterns("__pycache__"))
    paths = sorted(FRAGMENTS.glob("*.yaml")) if fragments is None else [FRAGMENTS / f"{n}.yaml" for n in fragments]
    project = {}
    for path in paths:
        _merge(project, yaml.safe_load(Template(path.read_text()).safe_substitute(variables)), path.name)
    _merge(project, extra or {}, "the extra fragment")
    for name, text in {**(files or {}), "runstead.yaml": yaml.safe_dump(project, sort_keys=False)}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "runstead.yaml"


def _merge(project, fragment, source, depth=0):
    for key, value in fragment.items():
        if key not in project:
            project[key] = value
        elif isinstance(value, list) and depth == 0:
            project[key] += [item for item in value if item not in project[key]]
        elif isinstance(value, dict) and (depth == 0 or key in ("models", "tools", "graphs", "mcp_servers")):
            _merge(project[key], value, source, depth + 1)
        else:
            raise AssertionError(f"{source} defines {key!r}, and so does another fragment")

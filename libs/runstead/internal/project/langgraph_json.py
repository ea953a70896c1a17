"""A `langgraph.json`, translated to the sections of a `runstead.yaml`."""

from pathlib import Path
from typing import Any

from runstead.internal.project.documents import Document
from runstead.internal.project.sections import Section, nearest
from runstead.internal.project.store import AuthSection, StoreIndex, StoreSection, StoreTtl

_SUPPORTED = ("graphs", "dependencies", "env", "store", "auth", "$schema")
_SECTIONS: dict[str, type[Section]] = {
    "auth": AuthSection,
    "store": StoreSection,
    "store.index": StoreIndex,
    "store.ttl": StoreTtl,
}


def translate(document: Document, folder: Path, warnings: list[str]) -> Document:
    """Each graph becomes an agent of the same name."""
    config = document.content
    if not isinstance(config, dict):
        raise document.error((), "must be a JSON object")
    if not config.get("graphs") or not isinstance(config["graphs"], dict):
        misspelt = [key for key in config if key != "graphs" and "graph" in key.lower()]
        if misspelt:
            raise document.error((misspelt[0],), f"unknown key; {nearest(misspelt[0], _SUPPORTED)}")
        raise document.error(("graphs",), 'must name a graph, such as {"agent": "./agent.py:graph"}')

    ignored = [key for key in config if key not in _SUPPORTED]
    graphs, agents = {}, {}
    for name, given in config["graphs"].items():
        entry = given if isinstance(given, dict) else {"path": given}
        if "path" not in entry:
            raise document.error(("graphs", name, "path"), "is required")
        ignored += [f"graphs.{name}.{key}" for key in entry if key not in ("path", "description")]
        graphs[name] = entry["path"]
        agents[name] = {"graph": name, "description": entry.get("description")}
    shared = {name: _supported_part(name, config.get(name), ignored) for name in ("store", "auth")}
    warnings += [f"{document.source}: {key!r} is not supported, and has no effect" for key in ignored]

    dependencies = config.get("dependencies")
    if isinstance(dependencies, list):
        if packages := [entry for entry in dependencies if _is_package(entry, folder)]:
            warnings.append(f"{document.source}: dependencies: Runstead installs no packages; install {packages}")
        dependencies = [entry for entry in dependencies if entry not in packages]
    sections = {"graphs": graphs, "agents": agents, "dependencies": dependencies, "env": config.get("env")}
    return Document(document.source, {**sections, **shared})


def _supported_part(place: str, given: Any, ignored: list[str]) -> Any:
    """A section without the keys that Runstead does not know, whose places are added to `ignored`."""
    if place not in _SECTIONS or not isinstance(given, dict):
        return given
    known = _SECTIONS[place].model_fields
    ignored += [f"{place}.{key}" for key in given if key not in known]
    return {key: _supported_part(f"{place}.{key}", given[key], ignored) for key in given if key in known} or None


def _is_package(entry: Any, folder: Path) -> bool:
    if not isinstance(entry, str) or entry.startswith((".", "/")):
        return False
    return not any(child.name == entry.split("/")[0] and child.is_dir() for child in folder.iterdir())

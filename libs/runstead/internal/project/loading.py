"""From a project file to a checked `Project`."""

import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from runstead.internal.project import langgraph_json
from runstead.internal.project.agents import AgentDefinition
from runstead.internal.project.documents import (
    Document,
    Place,
    ProjectError,
    parse_json,
    parse_yaml,
    read_environment,
    read_text,
)
from runstead.internal.project.resources import KINDS, Access, GraphTarget, Kind, McpServer, Model
from runstead.internal.project.sections import Location, Name, Section, Text, nearest
from runstead.internal.project.skills import MAIN_FILE, Skill, read_skill
from runstead.internal.project.store import AuthSection, StoreSection

_FILE_NAMES = ("runstead.yaml", "runstead.yml", "langgraph.json")
_AGENT_KEYS: dict[Kind, str] = {"models": "model", "tools": "tools", "graphs": "graph", "mcp_servers": "mcps"}


class _ProjectFile(Section):
    models: dict[Name, Model] = Field(default_factory=dict)
    tools: tuple[Location, ...] = ()
    graphs: dict[Name, GraphTarget] = Field(default_factory=dict)
    mcp_servers: dict[Name, McpServer] = Field(default_factory=dict)
    agents: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    access: Access = Field(default_factory=Access)
    store: StoreSection = Field(default_factory=StoreSection)
    auth: AuthSection | None = None
    dependencies: tuple[Location, ...] = ()
    env: Location | dict[Name, Text] | None = None

    @field_validator("env", mode="wrap")
    @classmethod
    def _is_a_file_or_variables(cls, given: Any, validate: Any) -> Any:
        try:
            return validate(given or None)
        except ValueError:
            raise ValueError("must be the path of a .env file, or a mapping of names to text") from None


@dataclass(frozen=True)
class Project:
    """`tools` and `graphs` are as written: a module, or a file relative to `folder`. Agents name their `skills`."""

    path: Path
    models: Mapping[str, Model]
    tools: tuple[str, ...]
    graphs: Mapping[str, str]
    mcp_servers: Mapping[str, McpServer]
    agents: Mapping[str, AgentDefinition]
    skills: Mapping[str, Skill]
    access: Access
    store: StoreSection
    auth: AuthSection | None
    import_paths: tuple[Path, ...]
    environment: Mapping[str, str] = field(repr=False)
    warnings: tuple[str, ...]
    sources: tuple[Path, ...]
    """What it was read from beside `path`: its `.env` file, whether or not that exists, and its skills' folders."""
    document: Document = field(repr=False, compare=False)

    @property
    def folder(self) -> Path:
        return self.path.parent

    def activate(self) -> None:
        """Prepare this process for importing the project's code. A variable that is already set keeps its value."""
        sys.path[:0] = [str(path) for path in self.import_paths if str(path) not in sys.path]
        for name, value in self.environment.items():
            os.environ.setdefault(name, value)

    def check_names(self, kind: Kind, offered: Collection[str]) -> None:
        """Refuse a mention of a resource that does not exist. Tools can be checked only once they are imported."""
        mentions: list[tuple[Place, str]] = [(("access", kind, name), name) for name in self.access.reserved(kind)]
        for slug, agent in self.agents.items():
            mentions += [(("agents", slug, _AGENT_KEYS[kind]), name) for its, name in agent.references() if its == kind]
        for place, name in mentions:
            if name not in offered:
                raise self.document.error(place, f"the project has no {KINDS[kind]} {name!r}; {nearest(name, offered)}")


def find_project(folder: Path = Path()) -> Path:
    for name in _FILE_NAMES:
        if (folder / name).is_file():
            return folder / name
    raise ProjectError(f"{folder.absolute()}: no runstead.yaml or langgraph.json here; `runstead init` writes one")


def load_project(path: Path) -> Project:
    """Read a project file, or the one in a folder. Every mistake is a `ProjectError`."""
    try:
        return _load(find_project(path) if path.is_dir() else path)
    except OSError as error:
        raise ProjectError(f"{path}: {error.filename}: {error.strerror}") from None


def _load(path: Path) -> Project:
    folder, warnings = path.parent, list[str]()
    if path.suffix.lower() == ".json":
        document = langgraph_json.translate(parse_json(str(path), read_text(path)), folder, warnings)
    else:
        document = parse_yaml(str(path), read_text(path))
    if not document.content:  # applying a file that was cut short would withdraw every agent
        raise document.error((), "the file is empty; `runstead init` writes a starter project")
    file = document.validate(_ProjectFile)
    skills = _SkillFolders(document, folder, warnings)
    agents = {
        slug: document.at(("agents", slug), skills.named(slug, given)).validate(AgentDefinition)
        for slug, given in file.agents.items()
    }
    project = Project(
        path=folder.resolve() / path.name,
        models=file.models,
        tools=file.tools,
        graphs=file.graphs,
        mcp_servers=file.mcp_servers,
        agents=agents,
        skills=skills.by_name,
        access=file.access,
        store=file.store,
        auth=file.auth,
        import_paths=_import_paths(document, folder, file.dependencies),
        environment=_environment(folder, file.env, warnings),
        warnings=tuple(warnings),
        sources=(*([] if isinstance(file.env, dict) else [folder / (file.env or ".env")]), *skills.by_folder),
        document=document,
    )
    project.check_names("models", file.models)
    project.check_names("graphs", file.graphs)
    project.check_names("mcp_servers", file.mcp_servers)
    return project


class _SkillFolders:
    """Reads each folder that an agent mentions, once."""

    def __init__(self, document: Document, folder: Path, warnings: list[str]) -> None:
        self._document = document
        self._folder = folder
        self._warnings = warnings
        self.by_folder: dict[Path, Skill] = {}
        self.by_name: dict[str, Skill] = {}

    def named(self, slug: str, agent: dict[str, Any]) -> dict[str, Any]:
        """The agent, with the names of its skills in place of their paths."""
        paths = agent.get("skills")
        if not isinstance(paths, list):
            return agent
        return {**agent, "skills": [self._read(("agents", slug, "skills", n), path) for n, path in enumerate(paths)]}

    def _read(self, place: Place, path: Any) -> str:
        folder = self._folder / str(path).replace("\\", "/").removesuffix(MAIN_FILE)
        if not isinstance(path, str) or not folder.is_dir():
            raise self._document.error(place, f"there is no folder {path!r}")
        if folder not in self.by_folder:
            self.by_folder[folder] = read_skill(folder, self._warnings)
        skill = self.by_folder[folder]
        if self.by_name.setdefault(skill.name, skill) != skill:
            raise self._document.error(place, f"another folder has a different skill named {skill.name!r}")
        return skill.name


def _import_paths(document: Document, folder: Path, dependencies: tuple[str, ...]) -> tuple[Path, ...]:
    """What installing each dependency would make importable."""
    paths = [folder.resolve()]
    for dependency in dependencies:
        root = (folder / dependency).resolve()
        if not root.is_dir():
            raise document.error(("dependencies",), f"there is no folder {dependency!r}")
        paths.append(root)
        if (root / "src").is_dir():
            paths.append(root / "src")
        if (root / "__init__.py").is_file():
            paths.append(root.parent)
    return tuple(dict.fromkeys(paths))


def _environment(folder: Path, env: str | dict[str, str] | None, warnings: list[str]) -> dict[str, str]:
    if isinstance(env, dict):
        return env
    path = folder / (env or ".env")
    if path.is_file():
        return read_environment(path)
    # Such a file is seldom committed, and in production the variables come from elsewhere.
    if env:
        warnings.append(f"{path}: there is no such file, so no variables were read from it")
    return {}

"""The files that a running project was loaded from, and which of them have changed.

They are its project file, `.env`, skills, MCP servers' scripts, and the modules that a worker has imported. No other
file counts, so nothing that a graph merely writes causes a reload.
"""

import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from runstead.internal.project import Project

_MAX_FILES = 5000
_NOT_SOURCES = ("__pycache__", "node_modules", "site-packages")


class Version(NamedTuple):
    saved_at: int
    digest: bytes


def version_of(file: Path) -> Version | None:
    """None if it is not there."""
    try:
        status = file.stat()
        return Version(status.st_mtime_ns, _digest(file, status.st_ctime_ns, status.st_size, status.st_ino))
    except OSError:
        return None


@functools.lru_cache(2 * _MAX_FILES)
def _digest(file: Path, *_stamp: int) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest() if file.is_file() else b""


class Sources:
    """`imported` gives the workers' modules, each as it was when it was imported."""

    def __init__(self, project: Project, data_dir: Path, imported: Callable[[], Mapping[Path, Version | None]]) -> None:
        self._data_dir = data_dir.resolve()
        self._imported = imported
        self._seen: dict[Path, Version | None] = {}
        self._listed: set[Path] = set()
        self.follow(project)

    def follow(self, project: Project, *, is_broken: bool = False) -> None:
        """While the project is broken, saving any module may be the cure, even one that nothing has imported."""
        self._project, self._is_broken = project, is_broken
        self._listed = set(self._list())
        self._seen = {file: version_of(file) for file in self._listed} | self._seen

    def folders(self) -> set[Path]:
        return {file.parent for file in self._seen if file.parent.is_dir()}

    def take_changes(self) -> set[Path]:
        """The files that have changed since the last call."""
        imported, listed = self._imported(), set(self._list())
        before = {**imported, **self._seen}
        self._seen = {file: version_of(file) for file in {*imported, *listed, *self._listed}}
        self._listed = listed
        return {file for file, now in self._seen.items() if self._differ(before.get(file), now)}

    def _differ(self, before: Version | None, now: Version | None) -> bool:
        return before.digest != now.digest if before and now and not self._is_broken else before != now

    def _list(self) -> Iterator[Path]:
        project = self._project
        yield project.path
        for source in project.sources:
            yield from self._files_in(source.absolute()) if source.is_dir() else [source.absolute()]
        for server in project.mcp_servers.values():
            yield from (project.folder / word for word in server.args if word.endswith((".py", ".js")))
        for root in project.import_paths if self._is_broken else ():
            if not (root != project.folder and project.folder.is_relative_to(root)):
                yield from (file for file in self._files_in(root) if file.suffix == ".py" or file.stem == "SKILL")

    def _files_in(self, root: Path) -> Iterator[Path]:
        """Without what editors, tools and the stack keep there."""

        def walk() -> Iterator[Path]:
            for parent, folders, names in os.walk(root):
                folders[:] = [name for name in folders if self._may_hold_sources(Path(parent, name))]
                yield from (Path(parent, name) for name in names if not (name.startswith(".") or name.endswith("~")))

        return itertools.islice(walk(), _MAX_FILES)

    def _may_hold_sources(self, folder: Path) -> bool:
        return not (folder.name.startswith(".") or folder.name in _NOT_SOURCES or folder == self._data_dir)

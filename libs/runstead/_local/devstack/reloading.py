"""Puts saved files into service: new workers load them, the project is applied, and only then do the old ones drain."""

import contextlib
import importlib.util
import os
import time
import traceback
from collections.abc import Collection
from pathlib import Path
from typing import NoReturn

from runstead._local.devstack import StackError
from runstead._local.devstack.dev_stack import DevStack, NotLoaded
from runstead._local.devstack.programs import Say
from runstead._local.devstack.sources import Sources, Version
from runstead.internal.project import Project, ProjectError, load_project

# A load that takes longer may hang, so the next save starts another.
_PATIENCE_SECONDS = 5
# This many reloads in a row, each with a file changing during the one before, are the project's own doing.
_MAX_RELOADS_IN_A_ROW = 5


class _Superseded(Exception):
    pass


class Reloader:
    """Make it before the stack starts, so that a file which is saved meanwhile is noticed."""

    def __init__(self, stack: DevStack, project: Project, say: Say) -> None:
        self._stack = stack
        self._project = project
        self._say = say
        self._sources = Sources(project, stack.data_dir.path, self._imported)
        self._not_in_service: set[Path] = set()

    def watch(self) -> NoReturn:
        """Only the sources' own folders are watched, and not all that is below the project, such as its database."""
        import watchfiles

        while True:
            self._catch_up()
            folders = self._sources.folders()
            # The time-out finds what no event tells of: a newly imported module, or a save between two watches.
            events = watchfiles.watch(
                *folders, watch_filter=None, recursive=False, debounce=300, rust_timeout=1000, yield_on_timeout=True
            )
            with contextlib.suppress(FileNotFoundError), contextlib.closing(events):
                for _ in events:
                    self._catch_up()
                    if self._sources.folders() != folders:
                        break
            if not folders:  # the project's folder has gone
                time.sleep(1)

    def _catch_up(self) -> None:
        changed = self._sources.take_changes()
        for _ in range(_MAX_RELOADS_IN_A_ROW):
            if not changed:
                return
            changed = self._reload(changed)
        if changed:
            self._say(f"Not reloading again: {self._names(changed)} changes whenever the project is loaded.")

    def _reload(self, changed: set[Path]) -> set[Path]:
        """Returns the files that have changed meanwhile."""
        began, newer = time.monotonic(), set[Path]()

        def give_way_to_a_newer_save() -> None:
            if time.monotonic() > began + _PATIENCE_SECONDS:
                newer.update(self._sources.take_changes())
                if newer:
                    raise _Superseded

        self._say(f"{self._names(changed)} changed; reloading")
        self._not_in_service |= changed
        try:
            self._check_files()
            with self._stack.swapping_workers(give_way_to_a_newer_save):
                self._stack.apply()
        except _Superseded:
            return newer
        except (ProjectError, StackError, OSError) as error:
            self._sources.follow(self._project, is_broken=True)
            cause = "" if isinstance(error, NotLoaded) else f"{error}\n"  # the worker's log has just said it
            self._say(f"{cause}Not reloaded. The last good code goes on serving.")
        else:
            self._not_in_service.clear()
            self._say(f"Reloaded in {time.monotonic() - began:.1f} s")
        return self._sources.take_changes()

    def _check_files(self) -> None:
        """A module that only a node imports would not stop a worker from loading, so its syntax is checked here."""
        modules = [file for file in self._not_in_service if file.suffix == ".py" and file.is_file()]
        for file in modules:
            # Bytecode is taken as current if its source has the same size and was saved in the same second.
            with contextlib.suppress(OSError):
                Path(importlib.util.cache_from_source(str(file))).unlink()
        for file in self._imported().keys() & modules:
            try:
                compile(file.read_bytes(), file, "exec", dont_inherit=True)
            except (SyntaxError, ValueError) as error:
                raise StackError("".join(traceback.format_exception_only(error)).rstrip()) from None
        known_warnings = self._project.warnings
        self._project = load_project(self._stack.plan.project)
        self._sources.follow(self._project)
        for warning in self._project.warnings:
            if warning not in known_warnings:
                self._say(f"warning: {warning}")

    def _imported(self) -> dict[Path, Version | None]:
        return {file: version for worker in self._stack.workers for file, version in worker.files.items()}

    def _names(self, files: Collection[Path]) -> str:
        first = os.path.relpath(min(files), self._project.folder)
        return first if len(files) == 1 else f"{first} and {len(files) - 1} more"

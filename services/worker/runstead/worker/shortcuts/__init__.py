"""Spares LangChain and LangGraph work that they repeat. No result changes, and a worker is right without this.

These replace private functions, so they are taken only with the releases whose source they were checked against.
"""

from importlib.metadata import version

from runstead.worker.shortcuts.callbacks import call_recorder_directly
from runstead.worker.shortcuts.cycles import free_finished_loops
from runstead.worker.shortcuts.introspection import inspect_functions_once

_CHECKED_AGAINST = {"langchain-core": "1.9.", "langgraph": "1.3."}


def are_checked() -> bool:
    return all(version(library).startswith(release) for library, release in _CHECKED_AGAINST.items())


def take_shortcuts() -> None:
    if are_checked():
        inspect_functions_once()
        call_recorder_directly()
        free_finished_loops()

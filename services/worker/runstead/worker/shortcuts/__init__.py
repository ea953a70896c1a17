"""Spares LangChain work that it repeats in every step. No result changes, and the worker runs as well without them.

They replace private functions, so they are taken only in the release whose source they were checked against.
"""

from functools import cache
from importlib.metadata import version

from runstead.worker.shortcuts.callbacks import call_recorder_directly
from runstead.worker.shortcuts.introspection import inspect_functions_once

CHECKED_AGAINST = "1.9."


@cache
def take_shortcuts() -> None:
    if version("langchain-core").startswith(CHECKED_AGAINST):
        inspect_functions_once()
        call_recorder_directly()

"""Finds the tools, classes and imports of a graph's code, without running it."""

import contextlib
import dis
import functools
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

# Where LangChain's and LangGraph's wrappers keep what they wrap.
_WRAPPED = ("bound", "steps", "steps__", "func", "afunc", "runnable", "__wrapped__")
_LIBRARIES = {"langchain", "langchain_core", "langgraph", "langsmith", "pydantic", "runstead", *sys.stdlib_module_names}


def find_tools(graph: object) -> list[BaseTool]:
    """Those of tool nodes and subgraphs, and those that a node's code refers to. One made during a run is missed."""
    return [found for found in reachable(graph) if isinstance(found, BaseTool)]


def find_imports(parts: Iterable[object]) -> set[str]:
    """The modules that the project's functions among these import only when they run."""
    functions = [part for part in parts if isinstance(part, FunctionType) and not _is_of_library(part)]
    return {name for one in functions for name in _imports(one.__code__, one.__globals__.get("__package__") or "")}


def reachable(graph: object) -> list[object]:
    """All that the graph holds or that its nodes' code refers to."""
    seen = {id(graph): graph}
    queue = [graph]
    for holder in queue:
        for part in _parts(holder):
            if id(part) not in seen:
                seen[id(part)] = part
                queue.append(part)
    return queue


def _parts(holder: object) -> Iterable[object]:
    match holder:
        case BaseTool() | type() | ModuleType():
            return ()
        case Pregel():
            return [node.bound for node in holder.nodes.values()]
        case ToolNode():
            return holder.tools_by_name.values()
        case dict():
            return list(holder.values())  # other runs may be changing it
        case list() | tuple():
            return holder
        case functools.partial():
            return (holder.func, holder.args, holder.keywords)
        case MethodType():
            return (holder.__func__, holder.__self__)
        case FunctionType():
            return _referred_to(holder)
        case Runnable():
            return [getattr(holder, name, None) for name in _WRAPPED]
    return getattr(holder, "__dict__", {}).values() if callable(holder) else ()


def _referred_to(function: FunctionType) -> Iterator[object]:
    yield getattr(function, "__wrapped__", None)
    if _is_of_library(function):
        return
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            yield cell.cell_contents
    names = set(_names(function.__code__))
    for name in names:
        value = function.__globals__.get(name)
        yield from map(vars(value).get, names) if isinstance(value, ModuleType) else [value]


def _is_of_library(function: FunctionType) -> bool:
    return function.__globals__.get("__name__", "").partition(".")[0] in _LIBRARIES


def _imports(code: CodeType, package: str) -> Iterator[str]:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):  # what an import takes from the stack
        if step.opname == "IMPORT_NAME" and (package or not level.argval):
            module = importlib.util.resolve_name("." * level.argval + step.argval, package)
            yield from (module, *(f"{module}.{name}" for name in names.argval or ()))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _imports(constant, package)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)

"""Finds the tools that a graph holds, without running it."""

import contextlib
import functools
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
    seen = {id(graph): graph}
    queue = [graph]
    for holder in queue:
        for part in _parts(holder):
            if id(part) not in seen:
                seen[id(part)] = part
                queue.append(part)
    return [found for found in queue if isinstance(found, BaseTool)]


def _parts(holder: object) -> Iterable[object]:
    match holder:
        case BaseTool() | type() | ModuleType():
            return ()
        case Pregel():
            return [node.bound for node in holder.nodes.values()]
        case ToolNode():
            return holder.tools_by_name.values()
        case dict():
            return holder.values()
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
    if function.__globals__.get("__name__", "").partition(".")[0] in _LIBRARIES:
        return
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            yield cell.cell_contents
    names = set(_names(function.__code__))
    for name in names:
        value = function.__globals__.get(name)
        yield from map(vars(value).get, names) if isinstance(value, ModuleType) else [value]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)

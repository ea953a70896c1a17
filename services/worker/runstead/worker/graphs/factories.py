"""Functions that make a graph for each run, in the forms that LangGraph's own server accepts."""

import asyncio
import contextlib
import dataclasses
import inspect
import typing
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from pydantic import BaseModel, TypeAdapter

Graph = Pregel[Any, Any, Any, Any]

# These steer LangGraph or name an identity, and a run's context is whatever its creator sent.
_RESERVED = ("_", "checkpoint", "langgraph", "thread_id", "run_id", "task_id")


def compiled(graph: object) -> Graph:
    if isinstance(graph, StateGraph):
        return graph.compile()
    if isinstance(graph, Pregel):
        return graph
    raise TypeError(f"expected a graph or a StateGraph, but got {type(graph).__name__}")


@dataclass(frozen=True)
class FactoryRuntime:
    """Stands in for `langgraph_sdk`'s `ServerRuntime`, whose classes are private."""

    store: BaseStore | None
    context: Any
    configurable: Mapping[str, Any] = field(repr=False)

    @property
    def user(self) -> Any:
        return self.configurable.get("langgraph_auth_user")

    @property
    def execution_runtime(self) -> Self | None:
        """A graph that is made only to be described has no thread."""
        return self if "thread_id" in self.configurable else None

    @property
    def access_context(self) -> str:
        return "threads.create_run" if self.execution_runtime else "assistants.read"

    def ensure_user(self) -> Any:
        if self.user is None:
            raise PermissionError("no `Auth` handler has named a user")
        return self.user


class Factory:
    """Sync or async; it returns a graph, a builder, or a context manager that gives one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        parameters = inspect.signature(function).parameters.values()
        self._roles = {parameter.name: role for parameter in parameters if (role := _role_of(parameter))}
        if len(set(self._roles.values())) < len(self._roles):
            raise TypeError(f"a factory can be given a config and a runtime, but this needs {', '.join(self._roles)}")
        runtime = next((name for name, role in self._roles.items() if role == "runtime"), None)
        self._context_type = _context_type(function, runtime) if runtime else Any
        self._contexts: TypeAdapter[Any] = TypeAdapter(self._context_type)

    @contextlib.asynccontextmanager
    async def open(self, config: RunnableConfig, store: BaseStore | None, context: Any) -> AsyncIterator[Graph]:
        typed = context_for(self._context_type, None) if context is None else self._contexts.validate_python(context)
        runtime = FactoryRuntime(store, typed, config.get("configurable", {}))
        given = {"config": with_context(config, context), "runtime": runtime}
        made = await asyncio.to_thread(self._function, **{name: given[role] for name, role in self._roles.items()})
        if inspect.isawaitable(made):
            made = await made
        async with contextlib.AsyncExitStack() as resources:
            if isinstance(made, contextlib.AbstractAsyncContextManager):
                made = await resources.enter_async_context(made)
            elif isinstance(made, contextlib.AbstractContextManager):
                made = resources.enter_context(made)
            yield compiled(made)


@contextlib.asynccontextmanager
async def open_graph(
    source: Graph | Factory, config: RunnableConfig, store: BaseStore | None, context: Any
) -> AsyncIterator[Graph]:
    opened = source.open(config, store, context) if isinstance(source, Factory) else contextlib.nullcontext(source)
    async with opened as graph:
        yield graph.copy({"config": with_context(graph.config or {}, context)}) if context else graph


def _role_of(parameter: inspect.Parameter) -> Literal["config", "runtime"] | None:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return None
    annotation = str(parameter.annotation)
    if parameter.name == "runtime" or "ServerRuntime" in annotation:
        return "runtime"
    if parameter.name == "config" or "RunnableConfig" in annotation or parameter.default is parameter.empty:
        return "config"
    return None


def _context_type(function: Callable[..., Any], parameter: str) -> Any:
    """The `Context` of a parameter that is annotated `ServerRuntime[Context]`."""
    with contextlib.suppress(NameError, TypeError):  # annotations that exist only for a type checker
        annotation = typing.get_type_hints(function).get(parameter)
        return next(iter(typing.get_args(annotation)), Any)
    return Any


def context_for(schema: Any, given: Any) -> Any:
    """As on LangGraph's own server: the schema's defaults without a context, and no error for a key that it lacks."""
    if not isinstance(schema, type):
        return given
    if issubclass(schema, dict):  # a TypedDict
        return given or {}
    if given is None and (issubclass(schema, BaseModel) or dataclasses.is_dataclass(schema)):
        with contextlib.suppress(TypeError, ValueError):  # a field has no default, but the graph may never read it
            return schema()
    if given and hasattr(schema, "__dataclass_fields__"):
        parameters = inspect.signature(schema).parameters
        if not any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
            return {key: value for key, value in given.items() if key in parameters}
    return given


def with_context(config: RunnableConfig, context: Mapping[str, Any] | None) -> RunnableConfig:
    """Code that is older than LangGraph's `context` looks for its keys in `configurable`. What is set there stays."""
    offered = {key: value for key, value in (context or {}).items() if not key.startswith(_RESERVED)}
    return {**config, "configurable": {**offered, **config.get("configurable", {})}}

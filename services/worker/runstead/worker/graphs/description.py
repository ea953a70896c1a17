"""What a graph looks like from outside, in the forms that LangGraph's own server gives: its drawing and its schemas."""

import json
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, get_type_hints

import structlog
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.pydantic import create_model_v2
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore

from runstead.internal.v1.query_pb2 import DescribeGraph
from runstead.v1.assistant_service_pb2 import GRAPH_VIEW_SCHEMAS, GRAPH_VIEW_SUBGRAPHS
from runstead.worker.graphs.factories import Graph, with_context
from runstead.worker.graphs.users import user_configurable

log = structlog.get_logger()


async def describe_graph(open_graph: Callable[..., AbstractAsyncContextManager[Graph]], asked: DescribeGraph) -> Any:
    """There is no run, so a factory gets no thread, and an empty store in place of the org's."""
    assistant, request = asked.assistant, asked.request
    preset = json.loads(assistant.config_json).get("configurable")
    config = with_context(RunnableConfig(), preset if isinstance(preset, dict) else None)
    config["configurable"] |= {"graph_id": assistant.agent, "assistant_id": assistant.assistant_id}
    config["configurable"] |= user_configurable(asked.user_json)
    async with open_graph(config, InMemoryStore(), json.loads(assistant.context_json) or None) as graph:
        if request.view == GRAPH_VIEW_SCHEMAS:
            return _schemas(graph)
        if request.view == GRAPH_VIEW_SUBGRAPHS:
            found = graph.get_subgraphs(namespace=request.namespace or None, recurse=request.recurse)
            return {name: _schemas(subgraph) for name, subgraph in found if isinstance(subgraph, Pregel)}
        drawing = (await graph.aget_graph(config, xray=request.depth)).to_json()
    for node in drawing["nodes"]:
        if isinstance(node.get("data"), dict):
            node["data"].pop("id", None)  # the class's import path
    return drawing


def _schemas(graph: Graph) -> dict[str, Any]:
    def of(make: Callable[[], Any], declared: Any) -> Any:
        """Before Python 3.12, pydantic refuses a `typing.TypedDict`, but not its fields."""
        return _or_none(make) or _or_none(lambda: _object_schema(declared.__name__, get_type_hints(declared)))

    builder = getattr(graph, "builder", None)
    context = graph.context_schema and of(graph.get_context_jsonschema, graph.context_schema)
    state = {name: getattr(graph.channels[name], "UpdateType", Any) for name in graph.stream_channels_list}
    return {
        "input_schema": of(graph.get_input_jsonschema, builder and builder.input_schema),
        "output_schema": of(graph.get_output_jsonschema, builder and builder.output_schema),
        "state_schema": _or_none(_object_schema, graph.get_name("State"), state),
        "config_schema": context or {},
        "context_schema": context,
    }


def _object_schema(title: str, types: dict[str, Any]) -> dict[str, Any]:
    """Each field is optional. One whose type has no JSON Schema may hold anything."""

    def schema(some: dict[str, Any]) -> dict[str, Any]:
        fields = {name: (kind, None) for name, kind in some.items()}
        return create_model_v2(title, field_definitions=fields).model_json_schema()

    return schema({name: kind if _or_none(schema, {name: kind}) else Any for name, kind in types.items()})


def _or_none(make: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return make(*arguments)
    except Exception as error:  # noqa: BLE001 - pydantic raises all kinds for a type that it cannot describe
        log.debug("a schema cannot be described", cause=repr(error))
        return None

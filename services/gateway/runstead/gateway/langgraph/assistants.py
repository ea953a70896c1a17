"""Assistants: named settings for an agent."""

import contextlib
import uuid
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.responses import Response

from runstead.gateway.langgraph.auth import meets
from runstead.gateway.langgraph.fields import (
    Config,
    Limit,
    Object,
    Offset,
    check_select,
    loaded,
    raw,
    selected,
    time_of,
    validated,
)
from runstead.gateway.langgraph.operations import Routes, json_response
from runstead.gateway.langgraph.request import ProtocolRequest
from runstead.gateway.langgraph.threads import delete_threads_of
from runstead.internal.assistants import default_assistant_id
from runstead.internal.limits import dump_json
from runstead.internal.rpc.channel import call
from runstead.v1 import assistant_service_pb2 as api

routes = Routes()

_FIELDS = (
    *("assistant_id", "graph_id", "version", "name", "description"),
    *("config", "context", "metadata", "created_at", "updated_at"),
)
_ANY_DEPTH = 100


@dataclass(frozen=True)
class Preset:
    """What an assistant gives a run."""

    assistant_id: str
    agent: str
    config: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=lambda: {"created_by": "system"})


class Changes(BaseModel):
    graph_id: str | None = None
    name: str | None = None
    description: str | None = None
    config: Object | None = None
    context: Object | None = None
    metadata: Object = {}


class NewAssistant(Changes):
    assistant_id: uuid.UUID = Field(default_factory=uuid.uuid4)
    graph_id: str
    name: str = "Untitled"
    if_exists: Literal["raise", "do_nothing"] = "raise"


class Page(BaseModel):
    metadata: Object = {}
    limit: Limit = 10
    offset: Offset = 0


class Criteria(BaseModel):
    graph_id: str | None = None
    name: str | None = None
    metadata: Object = {}


class Search(Criteria, Page):
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[str] = []


class Version(BaseModel):
    version: Annotated[int, Field(ge=0, lt=2**31)]


class Deletion(BaseModel):
    delete_threads: bool = False


class Drawing(BaseModel):
    xray: Annotated[int, Field(ge=0, le=_ANY_DEPTH)] | bool = Field(False, union_mode="left_to_right")


class Subgraphs(BaseModel):
    recurse: bool = False


def assistant_id_of(named: str) -> str:
    """An assistant is named by its id, or by the agent whose default it is."""
    return _uuid(named) or default_assistant_id(named)


async def resolve_assistant(request: ProtocolRequest, assistant_id: str) -> Preset:
    """For a run. An agent's name costs no call, and its default assistant needs no handler's leave."""
    if (known_id := _uuid(assistant_id)) is None:
        return Preset(default_assistant_id(assistant_id), assistant_id)
    found = await _fetch(request, known_id)
    if found.HasField("created_by"):
        _require_match(found, await request.authorize("assistants", "read", {"assistant_id": known_id}))
    return Preset(known_id, found.agent, *map(loaded, (found.config_json, found.context_json, found.metadata_json)))


@routes("POST", "/assistants")
async def create(request: ProtocolRequest, body: NewAssistant) -> Object:
    value = {**body.model_dump(), "assistant_id": str(body.assistant_id), "config": body.config or {}}
    filters = await request.authorize("assistants", "create", value)
    asked = api.CreateAssistantRequest(assistant_id=value["assistant_id"], **_content(value))
    reply = await request.call(request.core.assistants.CreateAssistant, asked)
    # With an id that was made up here, an assistant that exists is this request's own, from a call that was repeated.
    is_anothers = not reply.created and "assistant_id" in body.model_fields_set
    if is_anothers and (body.if_exists == "raise" or not meets(loaded(reply.assistant.metadata_json), filters)):
        raise HTTPException(409, f"the assistant {body.assistant_id} exists already")
    return _view(reply.assistant)


@routes("POST", "/assistants/search")
async def search(request: ProtocolRequest, body: Search) -> Response:
    check_select(body.select, _FIELDS)
    asked = await _search_for(request, body, body.limit, body.offset)
    asked.order_by = api.AssistantOrder.Value(f"ASSISTANT_ORDER_{body.sort_by.replace('graph_id', 'agent').upper()}")
    asked.ascending = body.sort_order == "asc"
    page = await request.call(request.core.assistants.SearchAssistants, asked)
    headers = {"x-pagination-total": str(page.total)}
    if (seen := body.offset + len(page.assistants)) < page.total:
        headers["x-pagination-next"] = str(seen)
    return json_response([selected(_view(one), body.select) for one in page.assistants], headers=headers)


@routes("POST", "/assistants/count")
async def count(request: ProtocolRequest, body: Criteria) -> int:
    asked = await _search_for(request, body, limit=0, offset=0)
    return int((await request.call(request.core.assistants.SearchAssistants, asked)).total)


@routes("GET", "/assistants/{assistant_id}")
async def get(request: ProtocolRequest) -> Object:
    return _view(await _allowed(request, "read", {}))


@routes("PATCH", "/assistants/{assistant_id}")
async def update(request: ProtocolRequest, body: Changes) -> Object:
    value = {**body.model_dump(), "config": body.config or {}}
    current = await _allowed(request, "update", value)
    if body.config is None and not value["config"]:
        value["config"] = None
    asked = api.UpdateAssistantRequest(
        assistant_id=current.assistant_id, **_content(value, loaded(current.config_json))
    )
    reply = await call(request.core.assistants.UpdateAssistant, asked, request.identity.metadata)
    return _view(reply.assistant)


@routes("DELETE", "/assistants/{assistant_id}")
async def delete(request: ProtocolRequest, query: Deletion) -> Response:
    assistant_id = (await _allowed(request, "delete", {})).assistant_id
    asked = api.DeleteAssistantRequest(assistant_id=assistant_id)
    await call(request.core.assistants.DeleteAssistant, asked, request.identity.metadata)
    if query.delete_threads:
        await delete_threads_of(request, assistant_id)
    return Response(status_code=204)


@routes("POST", "/assistants/{assistant_id}/versions")
async def versions(request: ProtocolRequest, body: Page) -> list[Object]:
    current = await _allowed(request, "read", {})
    asked = api.SearchAssistantVersionsRequest(
        assistant_id=current.assistant_id,
        metadata_json=[dump_json(body.metadata)],
        limit=body.limit,
        offset=body.offset,
    )
    views = map(_view, (await request.call(request.core.assistants.SearchAssistantVersions, asked)).versions)
    return [{**view, "created_at": view["updated_at"]} for view in views]


@routes("POST", "/assistants/{assistant_id}/latest")
async def set_latest(request: ProtocolRequest, body: Version) -> Object:
    current = await _allowed(request, "update", {"version": body.version})
    asked = api.SetAssistantVersionRequest(assistant_id=current.assistant_id, version=body.version)
    return _view((await request.call(request.core.assistants.SetAssistantVersion, asked)).assistant)


@routes("GET", "/assistants/{assistant_id}/graph")
async def drawing(request: ProtocolRequest, query: Drawing) -> Any:
    depth = _ANY_DEPTH if query.xray is True else int(query.xray)
    return raw((await _describe(request, view=api.GRAPH_VIEW_DRAWING, depth=depth)).graph_json)


@routes("GET", "/assistants/{assistant_id}/schemas")
async def schemas(request: ProtocolRequest) -> Object:
    described = await _describe(request, view=api.GRAPH_VIEW_SCHEMAS)
    return {"graph_id": described.agent, **loaded(described.graph_json)}


@routes("GET", "/assistants/{assistant_id}/subgraphs")
@routes("GET", "/assistants/{assistant_id}/subgraphs/{namespace}")
async def subgraphs(request: ProtocolRequest, query: Subgraphs) -> Any:
    namespace = request.path("namespace") if "namespace" in request.http.path_params else ""
    described = await _describe(request, view=api.GRAPH_VIEW_SUBGRAPHS, namespace=namespace, recurse=query.recurse)
    return raw(described.graph_json)


async def _allowed(request: ProtocolRequest, action: str, value: Object) -> api.Assistant:
    """The assistant that the path names, by its id or by its agent's name, if the handler allows the action on it."""
    value["assistant_id"] = assistant_id = assistant_id_of(request.path("assistant_id"))
    filters = await request.authorize("assistants", action, value)
    _require_match(found := await _fetch(request, assistant_id), filters)
    return found


async def _fetch(request: ProtocolRequest, assistant_id: str) -> api.Assistant:
    asked = api.GetAssistantRequest(assistant_id=assistant_id)
    reply: api.GetAssistantResponse = await request.call(request.core.assistants.GetAssistant, asked)
    return reply.assistant


def _require_match(assistant: api.Assistant, filters: list[str]) -> None:
    if not meets(loaded(assistant.metadata_json), filters):
        raise HTTPException(404, "there is no assistant with that assistant_id")


async def _describe(request: ProtocolRequest, **options: Any) -> api.DescribeAssistantResponse:
    asked = api.DescribeAssistantRequest(assistant_id=(await _allowed(request, "read", {})).assistant_id, **options)
    return await request.call(request.core.assistants.DescribeAssistant, asked)


async def _search_for(
    request: ProtocolRequest, criteria: Criteria, limit: int, offset: int
) -> api.SearchAssistantsRequest:
    value = {"graph_id": criteria.graph_id, "metadata": criteria.metadata, "limit": limit, "offset": offset}
    filters = await request.authorize("assistants", "search", value)
    return api.SearchAssistantsRequest(
        agent=criteria.graph_id or "",
        name=criteria.name or "",
        metadata_json=[dump_json(value["metadata"] or {}), *filters],
        limit=limit,
        offset=offset,
    )


def _content(value: Object, current_config: Object | None = None) -> Object:
    """The fields for a new version. `context` and the older `config.configurable` are two names for the same values."""
    config, context = value["config"], value["context"]
    if config is not None:
        config = validated(Config, config, "config").given()
    configurable = (config or {}).get("configurable")
    if configurable and context and configurable != context:
        raise HTTPException(400, "give either context or config.configurable, not both")
    if configurable:
        context = configurable
    elif context or (context is not None and current_config and config is None):
        config = {**((current_config or {}) if config is None else config), "configurable": context}
    objects = {"config": config, "context": context, "metadata": value["metadata"]}
    texts = {f"{name}_json": dump_json(given) for name, given in objects.items() if given is not None}
    return {"agent": value["graph_id"], "name": value["name"], "description": value["description"], **texts}


def _uuid(text: str) -> str | None:
    with contextlib.suppress(ValueError):
        return str(uuid.UUID(text))
    return None


def _view(assistant: api.Assistant) -> Object:
    return {
        "assistant_id": assistant.assistant_id,
        "graph_id": assistant.agent,
        "version": assistant.version,
        "name": assistant.name,
        "description": assistant.description if assistant.HasField("description") else None,
        "config": raw(assistant.config_json),
        "context": raw(assistant.context_json),
        "metadata": raw(assistant.metadata_json),
        "created_at": time_of(assistant.created_at),
        "updated_at": time_of(assistant.updated_at),
    }

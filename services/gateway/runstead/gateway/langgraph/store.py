"""The store. A project's handler narrows access by changing a request, most often its namespace."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from starlette.responses import Response

from runstead.gateway.langgraph.fields import Limit, Model, Object, Offset, as_handler_left, raw, time_of
from runstead.gateway.langgraph.operations import Routes
from runstead.gateway.langgraph.request import ProtocolRequest
from runstead.internal.limits import dump_json
from runstead.internal.refusals import Code, Refusal
from runstead.v1 import store_service_pb2 as api

routes = Routes()


class Address(BaseModel):
    namespace: list[str] = []
    key: str


class NewItem(Address):
    value: Object
    index: Literal[False] | list[str] | None = None
    ttl: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class ItemQuery(BaseModel):
    namespace: str = ""
    key: str
    refresh_ttl: bool | None = None


class Read(Address):
    refresh_ttl: bool | None = None


# Handlers know both prefixes as `namespace`.
class Search(BaseModel, validate_by_name=True):
    namespace: list[str] = Field([], validation_alias="namespace_prefix")
    filter: Object | None = None
    query: str | None = None
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class Listing(BaseModel, validate_by_name=True):
    namespace: list[str] | None = Field(None, validation_alias="prefix")
    suffix: list[str] | None = None
    max_depth: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    limit: Limit = 100
    offset: Offset = 0


@routes("PUT", "/store/items")
async def put_item(request: ProtocolRequest, body: NewItem) -> Response:
    item = await _authorized(request, "put", body)
    put = api.PutStoreItemRequest(
        namespace=item.namespace,
        key=item.key,
        value_json=dump_json(item.value),
        index_fields=item.index or (),
        unindexed=item.index is not None and not item.index,
        ttl_seconds=item.ttl and item.ttl * 60,
    )
    await request.call(request.core.store.PutStoreItem, put)
    return Response(status_code=204)


@routes("GET", "/store/items")
async def get_item(request: ProtocolRequest, query: ItemQuery) -> Object | None:
    labels = query.namespace.split(".") if query.namespace else []
    read = await _authorized(request, "get", Read(namespace=labels, key=query.key, refresh_ttl=query.refresh_ttl))
    reply = await request.call(request.core.store.GetStoreItem, api.GetStoreItemRequest(**read.model_dump()))
    return _view(reply.item) if reply.HasField("item") else None


@routes("DELETE", "/store/items")
async def delete_item(request: ProtocolRequest, body: Address) -> Response:
    address = await _authorized(request, "delete", body)
    await request.call(request.core.store.DeleteStoreItem, api.DeleteStoreItemRequest(**address.model_dump()))
    return Response(status_code=204)


@routes("POST", "/store/items/search")
async def search_items(request: ProtocolRequest, body: Search) -> Object:
    search = await _authorized(request, "search", body)
    asked = api.SearchStoreRequest(
        prefix=search.namespace,
        filter_json=dump_json(search.filter or {}),
        **search.model_dump(include={"query", "limit", "offset", "refresh_ttl"}),
    )
    page = await request.call(request.core.store.SearchStore, asked)
    if page.cut_short:  # the protocol cannot say that a page is not whole
        raise Refusal(Code.TOO_LARGE, f"only {len(page.items)} of these items fit into a reply; lower the limit")
    return {"items": [{**_view(item), "score": item.score if item.HasField("score") else None} for item in page.items]}


@routes("POST", "/store/namespaces")
async def list_namespaces(request: ProtocolRequest, body: Listing) -> Object:
    listing = await _authorized(request, "list_namespaces", body)
    asked = api.ListStoreNamespacesRequest(prefix=listing.namespace, **listing.model_dump(exclude={"namespace"}))
    found = await request.call(request.core.store.ListStoreNamespaces, asked)
    return {"namespaces": [list(namespace.labels) for namespace in found.namespaces]}


async def _authorized(request: ProtocolRequest, action: str, given: Model) -> Model:
    """The request as the handler left it. Items have no metadata, so a filter that it returns has nothing to match."""
    value: dict[str, Any] = given.model_dump()
    await request.authorize("store", action, value)
    return as_handler_left(type(given), value)


def _view(item: api.StoreItem) -> Object:
    return {
        "namespace": list(item.namespace),
        "key": item.key,
        "value": raw(item.value_json),
        "created_at": time_of(item.created_at),
        "updated_at": time_of(item.updated_at),
    }

"""The store as an org's callers reach it. What a worker does for a graph's store, this has one do on request."""

from runstead.internal.identity import Caller, Role, Verifier
from runstead.internal.limits import check_text, invalid
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import store_pb2 as internal
from runstead.internal.v1.apply_pb2 import ProjectSettings
from runstead.internal.v1.query_pb2 import EmbedItem, ProjectQuery
from runstead.run_api.project.applied import AppliedProject
from runstead.run_api.project.queries import ProjectQueries
from runstead.run_api.store.items import check_put
from runstead.run_api.store.service import Stores, Viewer
from runstead.v1 import store_service_pb2 as api
from runstead.v1.store_service_pb2_grpc import StoreServiceServicer

_MAX_QUERY_CHARS = 100_000
_MAX_INDEX_FIELDS = 100


class PublicStoreService(StoreServiceServicer):
    def __init__(self, stores: Stores, verifier: Verifier, project: AppliedProject, queries: ProjectQueries) -> None:
        self._stores = stores
        self._verifier = verifier
        self._project = project
        self._queries = queries

    async def PutStoreItem(self, request: api.PutStoreItemRequest, context: Context) -> api.PutStoreItemResponse:
        caller, settings = await self._admit(context), await self._project.settings()
        ttl_seconds = request.ttl_seconds if request.HasField("ttl_seconds") else settings.default_ttl_seconds
        put = internal.PutItemRequest(
            namespace=internal.StoreNamespace(labels=request.namespace),
            key=request.key,
            value_json=request.value_json,
            ttl_seconds=ttl_seconds or None,
        )
        check_put(put)
        if len(request.index_fields) > (0 if request.unindexed else _MAX_INDEX_FIELDS):
            raise invalid(f"index_fields takes at most {_MAX_INDEX_FIELDS} paths, and none for an unindexed item")
        if request.index_fields or (settings.store_dims and not request.unindexed):
            item = EmbedItem(value_json=request.value_json, fields=request.index_fields)
            put.vectors.extend(
                await self._embed(settings, ProjectQuery(org_id=caller.org_id, embed_item=item), "index")
            )
        await self._stores.put(Viewer(caller.org_id), [put])
        return api.PutStoreItemResponse()

    async def GetStoreItem(self, request: api.GetStoreItemRequest, context: Context) -> api.GetStoreItemResponse:
        caller = await self._admit(context)
        refresh_ttl = _refreshes(request, await self._project.settings())
        wanted = internal.GetItemRequest(
            namespace=internal.StoreNamespace(labels=request.namespace),
            key=request.key,
            refresh_ttl=refresh_ttl,
        )
        item = await self._stores.get(Viewer(caller.org_id), wanted)
        return api.GetStoreItemResponse(item=item and _public(item))

    async def DeleteStoreItem(
        self, request: api.DeleteStoreItemRequest, context: Context
    ) -> api.DeleteStoreItemResponse:
        caller = await self._admit(context)
        deletion = internal.PutItemRequest(namespace=internal.StoreNamespace(labels=request.namespace), key=request.key)
        await self._stores.put(Viewer(caller.org_id), [deletion])
        return api.DeleteStoreItemResponse()

    async def SearchStore(self, request: api.SearchStoreRequest, context: Context) -> api.SearchStoreResponse:
        caller, settings = await self._admit(context), await self._project.settings()
        search = internal.SearchItemsRequest(
            prefix=internal.StoreNamespace(labels=request.prefix),
            filter_json=request.filter_json,
            limit=request.limit if request.HasField("limit") else 10,
            offset=request.offset,
            refresh_ttl=_refreshes(request, settings),
        )
        if text := check_text("query", request.query, _MAX_QUERY_CHARS):
            [vector] = await self._embed(settings, ProjectQuery(org_id=caller.org_id, embed_query=text), "query")
            search.query.CopyFrom(vector)
        page = await self._stores.search(Viewer(caller.org_id), search)
        return api.SearchStoreResponse(items=map(_public, page.items), cut_short=page.cut_short)

    async def ListStoreNamespaces(
        self, request: api.ListStoreNamespacesRequest, context: Context
    ) -> api.ListStoreNamespacesResponse:
        caller = await self._admit(context)
        wanted = internal.ListNamespacesRequest(
            prefixes=[internal.StoreNamespace(labels=request.prefix)],
            suffixes=[internal.StoreNamespace(labels=request.suffix)],
            max_depth=request.max_depth if request.HasField("max_depth") else None,
            limit=request.limit if request.HasField("limit") else 100,
            offset=request.offset,
        )
        found = await self._stores.list_namespaces(Viewer(caller.org_id), wanted)
        return api.ListStoreNamespacesResponse(
            namespaces=[api.StoreNamespace(labels=namespace.labels) for namespace in found]
        )

    async def _admit(self, context: Context) -> Caller:
        """A handler's user has a token only inside the gateway, which lets it pass only as a handler allows."""
        caller = await self._verifier.caller(context)
        if not caller.auth_user_json:
            caller.require("using the store", Role.ADMIN)
        return caller

    async def _embed(self, settings: ProjectSettings, query: ProjectQuery, option: str) -> list[internal.Vector]:
        if not settings.store_dims:
            raise Refusal(Code.NOT_CONFIGURED, f"`{option}` needs an index, and the project has no `store.index`")
        await self._stores.index.prepare(settings.store_dims)  # before anybody pays for an embedding
        return list((await self._queries.ask(query, "embedding")).embeddings.vectors)


def _refreshes(request: api.GetStoreItemRequest | api.SearchStoreRequest, settings: ProjectSettings) -> bool:
    if request.HasField("refresh_ttl"):
        return request.refresh_ttl
    return settings.refresh_ttl_on_read or not settings.HasField("refresh_ttl_on_read")


def _public(item: internal.StoreItem) -> api.StoreItem:
    return api.StoreItem(
        namespace=item.namespace.labels,
        key=item.key,
        value_json=item.value_json,
        created_at=item.created_at,
        updated_at=item.updated_at,
        score=item.score if item.HasField("score") else None,
    )

import contextlib
from collections.abc import AsyncIterator, Iterable

from runstead.internal.postgres import Database
from runstead.internal.rpc.server import Context
from runstead.internal.shares import Shares
from runstead.internal.v1 import store_pb2 as api
from runstead.internal.v1.lease_pb2 import Fence
from runstead.internal.v1.store_pb2_grpc import StoreServiceServicer
from runstead.run_api.store.items import Items, replay_id_of

# Together less than a worker's deadline of 10 s, so that it hears the refusal and does not ask again for ever.
_WAIT_SECONDS = 3
_SEARCH_SECONDS = 5


class StoreService(StoreServiceServicer):
    def __init__(self, database: Database) -> None:
        self._database = database
        # An org's searches leave half of its connections to its other requests.
        self._searches = Shares("store searches", database.shares.per_org, _WAIT_SECONDS)

    async def GetItem(self, request: api.GetItemRequest, _: Context) -> api.GetItemResponse:
        async with self._items(request.fence) as items:
            return api.GetItemResponse(item=await items.get(request.namespace.labels, request.key))

    async def PutItem(self, request: api.PutItemRequest, _: Context) -> api.PutItemResponse:
        await self._put(request.fence, [request])
        return api.PutItemResponse()

    async def PutItems(self, request: api.PutItemsRequest, _: Context) -> api.PutItemsResponse:
        await self._put(request.fence, request.puts)
        return api.PutItemsResponse()

    async def SearchItems(self, request: api.SearchItemsRequest, _: Context) -> api.SearchItemsResponse:
        async with self._searchable_items(request.fence) as items:
            return await items.search(request)

    async def ListNamespaces(self, request: api.ListNamespacesRequest, _: Context) -> api.ListNamespacesResponse:
        async with self._searchable_items(request.fence) as items:
            return api.ListNamespacesResponse(namespaces=await items.list_namespaces(request))

    async def _put(self, fence: Fence, puts: Iterable[api.PutItemRequest]) -> None:
        async with self._items(fence) as items:
            for put in puts:
                await items.put(put.namespace.labels, put.key, put.value_json if put.HasField("value_json") else None)

    @contextlib.asynccontextmanager
    async def _items(self, fence: Fence) -> AsyncIterator[Items]:
        async with self._database.transaction(fence.org_id) as transaction:
            yield Items(transaction, fence.org_id, await replay_id_of(transaction, fence))

    @contextlib.asynccontextmanager
    async def _searchable_items(self, fence: Fence) -> AsyncIterator[Items]:
        """The fence is checked in a transaction of its own, since its lock would hold up the run's last commit."""
        async with self._searches.take(fence.org_id):
            async with self._database.transaction(fence.org_id) as transaction:
                replay_id = await replay_id_of(transaction, fence)
            async with self._database.transaction(fence.org_id, query_seconds=_SEARCH_SECONDS) as transaction:
                yield Items(transaction, fence.org_id, replay_id)

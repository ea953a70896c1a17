"""LangGraph's store for one attempt: the items of the run's org. Any thread or loop may call it."""

import itertools
from collections.abc import Iterable
from datetime import UTC
from typing import Any

import structlog
from langgraph.store.base import BaseStore, GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchItem, SearchOp
from pydantic_core import from_json, to_jsonable_python

from runstead.internal.limits import MAX_BODY_BYTES, dump_json, scrub
from runstead.internal.refusals import Refusal
from runstead.internal.v1 import store_pb2
from runstead.internal.v1.lease_pb2 import Fence
from runstead.internal.v1.store_pb2 import StoreItem, StoreNamespace
from runstead.worker.runtime.outcomes import Stop, StopSignal
from runstead.worker.runtime.run_api import RunApi

log = structlog.get_logger()

# Each may take 1 MiB, and together they must fit one message.
_PUTS_PER_CALL = 50


class Store(BaseStore):
    def __init__(self, run_api: RunApi, fence: Fence, stop: StopSignal) -> None:
        self._run_api = run_api
        self._fence = fence
        self._stop = stop
        self._warned = False

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._run_api.loop.run_blocking(self.abatch(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """In order, so that each operation sees those before it. Only a wrong request raises an `Exception`."""
        try:
            results: list[Result] = []
            for are_puts, stretch in itertools.groupby(ops, lambda op: isinstance(op, PutOp)):
                alike = list(stretch)
                results += await self._put(alike) if are_puts else [await self._read(op) for op in alike]
            return results
        except Stop as stop:  # the attempt ends even if the caller swallows this, as `return_exceptions=True` does
            self._run_api.loop.loop.call_soon_threadsafe(self._stop.request, stop.outcome)
            raise
        except Refusal as refusal:
            raise ValueError(f"the store refused: {refusal.detail}") from None

    async def _read(self, op: Op) -> Result:
        match op:
            case GetOp():
                return await self._get(op)
            case SearchOp():
                return await self._search(op)
            case ListNamespacesOp():
                return await self._list_namespaces(op)
        raise TypeError(f"the store has no operation {type(op).__name__}")

    async def _call(self, method: str, request: Any) -> Any:
        request.fence.CopyFrom(self._fence)
        return await self._run_api.call(getattr(self._run_api.store, method), request)

    async def _get(self, op: GetOp) -> Item | None:
        request = store_pb2.GetItemRequest(namespace=StoreNamespace(labels=op.namespace), key=op.key)
        reply = await self._call("GetItem", request)
        return Item(**_fields(reply.item)) if reply.HasField("item") else None

    async def _put(self, ops: list[Any]) -> list[Result]:
        for start in range(0, len(ops), _PUTS_PER_CALL):
            puts = map(self._put_request, ops[start : start + _PUTS_PER_CALL])
            await self._call("PutItems", store_pb2.PutItemsRequest(puts=puts))
        return [None] * len(ops)

    def _put_request(self, op: PutOp) -> store_pb2.PutItemRequest:
        if op.ttl is not None:
            raise NotImplementedError("Runstead's store has no TTL: an item stays until it is deleted")
        if op.index:
            self._warn_of_no_index()
        request = store_pb2.PutItemRequest(namespace=StoreNamespace(labels=op.namespace), key=op.key)
        if op.value is not None:
            request.value_json = _to_json(op.value)
        return request

    async def _search(self, op: SearchOp) -> list[SearchItem]:
        if op.query:
            self._warn_of_no_index()
        request = store_pb2.SearchItemsRequest(
            prefix=StoreNamespace(labels=op.namespace_prefix), filter_json=_to_json(op.filter or {})
        )
        items: list[SearchItem] = []
        while True:
            request.limit, request.offset = op.limit - len(items), op.offset + len(items)
            page = await self._call("SearchItems", request)
            items += (SearchItem(**_fields(item)) for item in page.items)
            if not page.cut_short:
                return items

    async def _list_namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        request = store_pb2.ListNamespacesRequest(max_depth=op.max_depth, limit=op.limit, offset=op.offset)
        for condition in op.match_conditions or ():
            (request.prefixes if condition.match_type == "prefix" else request.suffixes).add(labels=condition.path)
        reply = await self._call("ListNamespaces", request)
        return [tuple(namespace.labels) for namespace in reply.namespaces]

    def _warn_of_no_index(self) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "the store has no semantic index: `query` and `index` have no effect, and results come newest first",
                run_id=self._fence.run_id,
                org_id=self._fence.org_id,
            )


def _to_json(value: Any) -> str:
    text = scrub(dump_json(to_jsonable_python(value)))
    if len(text) > MAX_BODY_BYTES:
        raise ValueError(f"the store takes at most {MAX_BODY_BYTES} bytes of JSON at a time")
    return text


def _fields(item: StoreItem) -> dict[str, Any]:
    return {
        "namespace": tuple(item.namespace.labels),
        "key": item.key,
        "value": from_json(item.value_json),
        "created_at": item.created_at.ToDatetime(UTC),
        "updated_at": item.updated_at.ToDatetime(UTC),
    }

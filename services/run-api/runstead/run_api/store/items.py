"""The store's items, as one run sees them."""

from collections.abc import Sequence

from sqlalchemy import bindparam, func, select
from sqlalchemy.dialects import postgresql

from runstead.internal.limits import MAX_BODY_BYTES, MAX_PAGE_BYTES, invalid, parse_json
from runstead.internal.postgres import Query, Row, Transaction, for_each, matching, parameters
from runstead.internal.refusals import Code, Refusal
from runstead.internal.v1 import store_pb2 as api
from runstead.internal.v1.lease_pb2 import Fence
from runstead.run_api.leases.fence import check_fence
from runstead.run_api.ledger import RunKey
from runstead.run_api.ledger.tables import agent_runs, of_run
from runstead.run_api.store import filters, namespaces
from runstead.run_api.store.tables import store_items

_MAX_PAGE_ITEMS = 1000

_IS_REPLAY = Query(select(agent_runs.c.replay_of.is_not(None)).where(of_run(agent_runs)))


def _visible(where: str) -> str:
    """A replay's own row hides the org's, also when it marks a deletion."""
    return f"""
        SELECT * FROM (
            SELECT DISTINCT ON (namespace, key) namespace, key, value, created_at, updated_at FROM store_items
            WHERE org_id = :org_id AND replay_id IN ('', :replay_id) AND {where}
            ORDER BY namespace DESC, key DESC, replay_id DESC
        ) AS topmost WHERE value IS NOT NULL
    """


_UNDER_PREFIX = _visible("namespace >= :low AND namespace < :high")

_GET = Query(_visible("namespace = :namespace AND key = :key"))

# Puts that share a transaction keep their order.
_NOW = func.statement_timestamp()

_PUT = Query(
    postgresql.insert(store_items)
    .values(**parameters(*store_items.primary_key, store_items.c.value), created_at=_NOW, updated_at=_NOW)
    .on_conflict_do_update(
        index_elements=store_items.primary_key, set_={"value": bindparam("value"), "updated_at": _NOW}
    )
)

_DELETE = Query(store_items.delete().where(matching(*store_items.primary_key)))

_ERASE_REPLAY = for_each(
    [store_items.c.org_id, store_items.c.replay_id], store_items.delete().where(store_items.c.replay_id != "")
)

_SEARCH = Query(f"""
    SELECT * FROM (
        SELECT *, count(*) OVER () AS found,
               sum(octet_length(value::text)) OVER (
                   ORDER BY updated_at DESC, namespace, key ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
               ) AS bytes_before
        FROM ({_UNDER_PREFIX} AND {filters.MATCHES}
              ORDER BY updated_at DESC, namespace, key LIMIT :limit OFFSET :offset) AS page
    ) AS weighed WHERE coalesce(bytes_before, 0) < :bytes ORDER BY updated_at DESC, namespace, key
""")

_NAMESPACES = Query(f"""
    SELECT DISTINCT (string_to_array(left(namespace, -1), '.'))[1 : CAST(:depth AS int)] AS labels
    FROM ({_UNDER_PREFIX}) AS items WHERE namespace ~ ALL (CAST(:patterns AS text[]))
    ORDER BY labels LIMIT :limit OFFSET :offset
""")


async def replay_id_of(transaction: Transaction, fence: Fence) -> str:
    """Checks the fence. Returns the run's id if it is a replay, which has items of its own, and else nothing."""
    await check_fence(transaction, fence)
    is_replay = await transaction.scalar(_IS_REPLAY, org_id=fence.org_id, run_id=fence.run_id)
    return fence.run_id if is_replay else ""


class Items:
    def __init__(self, transaction: Transaction, org_id: str, replay_id: str) -> None:
        self._transaction = transaction
        self._viewer = {"org_id": org_id, "replay_id": replay_id}

    async def get(self, labels: Sequence[str], key: str) -> api.StoreItem | None:
        row = await self._transaction.first(_GET, **self._viewer, namespace=namespaces.join(labels, key), key=key)
        return _item(row) if row else None

    async def put(self, labels: Sequence[str], key: str, value_json: str | None) -> None:
        """With no value, delete."""
        if not labels:
            raise invalid("an item needs a namespace")
        if value_json is not None:
            _check_value(value_json)
        await self._transaction.fetch(
            _DELETE if value_json is None and not self._viewer["replay_id"] else _PUT,
            **self._viewer,
            namespace=namespaces.join(labels, key),
            key=key,
            value=value_json,
        )

    async def search(self, request: api.SearchItemsRequest) -> api.SearchItemsResponse:
        rows = await self._transaction.fetch(
            _SEARCH,
            **self._viewer,
            **namespaces.bounds(request.prefix.labels),
            **_page(request.limit, request.offset),
            conditions=filters.conditions_json(request.filter_json),
            bytes=MAX_PAGE_BYTES,
        )
        return api.SearchItemsResponse(items=map(_item, rows), cut_short=bool(rows) and len(rows) < rows[0]["found"])

    async def list_namespaces(self, request: api.ListNamespacesRequest) -> list[api.StoreNamespace]:
        if request.HasField("max_depth") and request.max_depth < 1:
            raise invalid("max_depth must be at least 1")
        prefixes = [prefix.labels for prefix in request.prefixes]
        rows = await self._transaction.fetch(
            _NAMESPACES,
            **self._viewer,
            **namespaces.bounds(max(map(namespaces.fixed_part, prefixes), key=len, default=())),
            **_page(request.limit, request.offset),
            patterns=namespaces.patterns(prefixes, (suffix.labels for suffix in request.suffixes)),
            depth=request.max_depth or namespaces.MAX_ADDRESS_BYTES,
        )
        return [api.StoreNamespace(labels=row["labels"]) for row in rows]


def erase_replay_items(transaction: Transaction, key: RunKey) -> None:
    """Remove the items that only this run could see, if it is a replay."""
    transaction.defer(_ERASE_REPLAY, org_id=key.org_id, replay_id=key.run_id)


def _check_value(value_json: str) -> None:
    if (size := len(value_json.encode())) > MAX_BODY_BYTES:
        raise Refusal(Code.TOO_LARGE, f"the value has {size} bytes; the limit is {MAX_BODY_BYTES}")
    if not isinstance(parse_json("the value", value_json), dict):
        raise invalid("the value must be an object")


def _page(limit: int, offset: int) -> dict[str, int]:
    if not 0 <= limit <= _MAX_PAGE_ITEMS or offset < 0:
        raise invalid(f"limit must be from 0 to {_MAX_PAGE_ITEMS}, and offset must not be negative")
    return {"limit": limit, "offset": offset}


def _item(row: Row) -> api.StoreItem:
    return api.StoreItem(
        namespace=api.StoreNamespace(labels=namespaces.split(row["namespace"])),
        key=row["key"],
        value_json=row["value"],
        created_at=row["created_at"],
        updated_at=row["updated_at"],
    )

"""The embeddings of the store's items, and the index over them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from runstead.internal.limits import invalid
from runstead.internal.postgres import Database, Query, Transaction, matching, parameters
from runstead.internal.refusals import Code, Refusal
from runstead.internal.v1.store_pb2 import Vector
from runstead.run_api.store.tables import store_items, store_vectors

_MAX_DIMS = 16_000
# Up to this many vectors are all compared with a query, which is exact and takes about as long as the index would.
_FEW = 4000
# How many candidates the index is asked for, in turn, until a search's filter leaves enough of them.
_CANDIDATES = (100, 1000)

_PREPARE = Query("SELECT prepare_store_index(:dims)")
_INSERT = Query(store_vectors.insert().values(parameters(*store_vectors.c)))
_DELETE = Query(store_vectors.delete().where(matching(*(store_vectors.c[c.name] for c in store_items.primary_key))))
_HAS_MANY = Query(f"""
    SELECT true FROM store_vectors WHERE org_id = :org_id AND namespace >= :low AND namespace < :high
    OFFSET {_FEW} LIMIT 1
""")


class VectorIndex:
    """Makes sure of pgvector and the index, once for each length of vector."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._prepared: set[int] = set()

    async def admit(self, vectors: Iterable[Vector]) -> None:
        """Call this before storing or seeking them."""
        for vector in vectors:
            if not (0 < len(vector.values) <= _MAX_DIMS and math.isfinite(sum(vector.values))):
                raise invalid(f"an embedding must be 1 to {_MAX_DIMS} finite numbers")
            await self.prepare(len(vector.values))

    async def prepare(self, dims: int) -> None:
        if dims in self._prepared:
            return
        async with self._database.transaction(orgs=()) as transaction:
            obstacle = await transaction.scalar(_PREPARE, dims=dims)
        if obstacle:
            raise Refusal(
                Code.NOT_CONFIGURED,
                f"the project's `store.index` needs PostgreSQL's extension pgvector ({obstacle}); "
                "install it on the server, and run CREATE EXTENSION vector as a superuser",
            )
        self._prepared.add(dims)


async def replace_vectors(transaction: Transaction, item: Mapping[str, str], vectors: Sequence[Vector]) -> None:
    await transaction.fetch(_DELETE, **item)
    for place, vector in enumerate(vectors):
        await transaction.fetch(_INSERT, **item, place=place, embedding=list(vector.values))


async def candidate_counts(transaction: Transaction, search: Mapping[str, Any]) -> list[int | None]:
    """How many of the nearest vectors each try of a search looks at. The last looks at all, and so is exact."""
    has_many = await transaction.scalar(_HAS_MANY, **search)
    wanted = search["offset"] + search["limit"]
    return [*(count for count in _CANDIDATES if has_many and count >= 2 * wanted), None]

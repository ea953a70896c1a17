"""Pages of a listing that are bounded both in rows and in bytes."""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Integer, Select, bindparam, func, select

from runstead.internal.limits import MAX_BODY_BYTES, MAX_PAGE_BYTES
from runstead.internal.postgres.database import Row


def limit_page(rows: Select[Any], order: Callable[[FromClause], ColumnElement[Any]], large_column: str) -> Select[Any]:
    """The first `:size` of the sorted `rows`, or fewer if their `large_column` would not fit into a reply.

    `order` repeats their order, for the queries that are built around them.
    """
    size = bindparam("size", type_=Integer)
    candidates = rows.limit(size + 1).subquery("candidates")
    row_bytes = func.octet_length(candidates.c[large_column])
    sized = select(
        candidates,
        func.count().over().label("found"),
        (func.sum(row_bytes).over(order_by=order(candidates)) - row_bytes).label("bytes_before"),
    ).subquery("sized")
    return (
        select(sized).where(sized.c.bytes_before < MAX_PAGE_BYTES - MAX_BODY_BYTES).order_by(order(sized)).limit(size)
    )


def has_more(page: Sequence[Row]) -> bool:
    return bool(page) and page[0]["found"] > len(page)

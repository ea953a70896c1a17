"""Statements, compiled by SQLAlchemy once and then run on asyncpg as prepared statements."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg

_DIALECT = PGDialect_asyncpg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]


class Query:
    """SQL with `:name` parameters. Write casts of them as `CAST(:name AS type)`."""

    def __init__(self, sql: str) -> None:
        self.sql, self._parameters = _compile(sql)

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        return [values[name] for name in self._parameters]


@functools.lru_cache(maxsize=2048)
def _compile(sql: str) -> tuple[str, list[str]]:
    compiled = sqlalchemy.text(sql).compile(dialect=_DIALECT)
    return compiled.string, list(compiled.positiontup or ())


@dataclass(frozen=True, eq=False)
class BulkWrite:
    """A statement that writes many rows, which reach it as one array for each column.

    `sql` reads them from `{rows}`, a relation named `new`. Rows with the same `key` are sent as one: a later
    one's values replace the earlier one's if it `merges`, and are dropped otherwise.
    """

    sql: str
    columns: Mapping[str, str]
    key: Sequence[str] = ()
    merges: bool = True

    @functools.cached_property
    def key_of(self) -> Callable[[Mapping[str, Any]], object]:
        return operator.itemgetter(*self.key)


def insert(table: str, columns: Mapping[str, str], *, key: Sequence[str] = (), on_conflict: str = "") -> BulkWrite:
    """Insert rows. With a `key`, a row replaces the one that it meets, unless `on_conflict` says otherwise."""
    sql = f"INSERT INTO {table} ({', '.join(columns)}) SELECT * FROM {{rows}}"
    if key:
        replace = "DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in columns if name not in key)
        sql += f" ON CONFLICT ({', '.join(key)}) {on_conflict or replace}"
    return BulkWrite(sql, columns, key, merges=on_conflict != "DO NOTHING")


def update(table: str, columns: Mapping[str, str], *, key: Sequence[str]) -> BulkWrite:
    changes = ", ".join(f"{name} = new.{name}" for name in columns if name not in key)
    match = " AND ".join(f"{table}.{name} = new.{name}" for name in key)
    return BulkWrite(f"UPDATE {table} SET {changes} FROM {{rows}} WHERE {match}", columns, key)


@functools.lru_cache(maxsize=1024)
def combine(writes: tuple[BulkWrite, ...]) -> str:
    """Make one statement of many. Its parts do not see each other's rows, and no two may change the same one."""
    parts: list[str] = []
    number = 0
    for write in writes:
        arrays = ", ".join(f"${number + place}::{kind}[]" for place, kind in enumerate(write.columns.values(), 1))
        number += len(write.columns)
        rows = f"unnest({arrays}) AS new ({', '.join(write.columns)})"
        parts.append(f"write_{len(parts)} AS ({write.sql.format(rows=rows)})")
    return f"WITH {', '.join(parts)} SELECT"

"""Statements, which SQLAlchemy compiles once and asyncpg then runs as prepared statements.

Declare each as a constant of its module. That is how the tests find them all, to check their plans and that each
writes only to its own package's tables.
"""

import functools
import itertools
import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import sqlalchemy
from sqlalchemy import (
    ARRAY,
    BindParameter,
    ClauseElement,
    ColumnElement,
    Table,
    TableValuedAlias,
    UpdateBase,
    and_,
    bindparam,
    cast,
    func,
    select,
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.postgresql.base import PGCompiler, PGDialect

Statement: TypeAlias = ClauseElement | str
AnyColumn: TypeAlias = ColumnElement[Any]

_DIALECT = PGDialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]


class _Compiler(PGCompiler):
    """Writes constants into the SQL. As parameters they would keep a prepared plan from using a partial index."""

    def visit_bindparam(self, bindparam: BindParameter[Any], **options: Any) -> Any:  # type: ignore[override]
        options["literal_binds"] = not bindparam.required
        return super().visit_bindparam(bindparam, **options)  # type: ignore[no-untyped-call]


class Query:
    """A Core statement with a `bindparam` for each argument, or SQL text with `:name` parameters.

    Its plan is made once for each connection. Set `replan` if the best plan depends on the arguments.
    """

    def __init__(self, statement: Statement, *, replan: bool = False) -> None:
        compiled = _Compiler(_DIALECT, sqlalchemy.text(statement) if isinstance(statement, str) else statement)
        self.sql = compiled.string
        self.parameters = list(compiled.positiontup or ())
        self.replan = replan

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        return [values[name] for name in self.parameters]


class QueryVariants:
    """A statement with optional parts, such as the filters of a listing. `build` gets the names of those in use."""

    def __init__(
        self, build: Callable[[Sequence[str]], Statement], options: Iterable[str], *, replan: bool = False
    ) -> None:
        self._options = tuple(options)
        self._query = functools.cache(lambda chosen: Query(build(chosen), replan=replan))

    def using(self, options: Collection[str]) -> Query:
        return self._query(tuple(option for option in self._options if option in options))

    def __iter__(self) -> Iterator[Query]:
        for count in range(len(self._options) + 1):
            yield from map(self._query, itertools.combinations(self._options, count))


def matching(*columns: AnyColumn) -> ColumnElement[bool]:
    """Each column equals the parameter of its name."""
    return and_(*(column == bindparam(column.name) for column in columns))


def parameters(*columns: AnyColumn) -> dict[str, BindParameter[Any]]:
    """For `values`: each column gets the parameter of its name."""
    return {column.name: bindparam(column.name) for column in columns}


def or_else(value: ColumnElement[Any], fallback: object) -> ColumnElement[Any]:
    """`coalesce`, for a lookup by key. Under row-level security, PostgreSQL uses no index for a real `coalesce`."""
    return sqlalchemy.case((value.is_not(None), value), else_=fallback)


def unnest(*columns: AnyColumn, parameter: str = "{}s") -> TableValuedAlias:
    """Rows that arrive as one array for each column: `org_id` comes from the parameter `org_ids`."""
    arrays = [cast(bindparam(parameter.format(column.name)), ARRAY(column.type)) for column in columns]
    return func.unnest(*arrays).table_valued(*(column.name for column in columns)).render_derived("given")


class BulkWrite:
    """A write of any number of rows, for `Transaction.defer`. `build` gets them as a relation with these columns.

    Of deferred rows that have the same `key`, a later one's values replace the earlier one's, unless `keeps_first`.
    """

    def __init__(
        self,
        columns: Sequence[AnyColumn],
        build: Callable[[TableValuedAlias], UpdateBase],
        *,
        key: Sequence[AnyColumn] = (),
        keeps_first: bool = False,
    ) -> None:
        self.key_of = operator.itemgetter(*(column.name for column in key)) if key else None
        self.keeps_first = keeps_first
        query = Query(build(unnest(*columns, parameter="{}_array")))
        self.sql = query.sql
        # The columns, in the order of the statement's parameters.
        self.names = [parameter.removesuffix("_array") for parameter in query.parameters]


def bulk_insert(table: Table, *, on_conflict: Literal["fail", "replace", "skip"] = "fail") -> BulkWrite:
    """Inserts every column that has no default. `on_conflict` is about the primary key."""
    columns = [column for column in table.c if column.server_default is None]

    def build(given: TableValuedAlias) -> UpdateBase:
        insert = postgresql.insert(table).from_select(columns, select(given))
        if on_conflict == "replace":
            changes = {column.name: insert.excluded[column.name] for column in columns if not column.primary_key}
            return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
        return insert.on_conflict_do_nothing(index_elements=table.primary_key) if on_conflict == "skip" else insert

    key = () if on_conflict == "fail" else list(table.primary_key)
    return BulkWrite(columns, build, key=key, keeps_first=on_conflict == "skip")


def bulk_update(table: Table, columns: Sequence[AnyColumn] = (), *, if_null: Sequence[AnyColumn] = ()) -> BulkWrite:
    """Finds rows by primary key, and sets `columns`. Those in `if_null` are set only while they have no value."""
    key = list(table.primary_key)

    def build(given: TableValuedAlias) -> UpdateBase:
        changes = {column: given.c[column.name] for column in columns}
        first_values = {column: func.coalesce(column, given.c[column.name]) for column in if_null}
        return table.update().where(_found_in(given, key)).values({**changes, **first_values})

    return BulkWrite([*key, *columns, *if_null], build, key=key)


def for_each(key: Sequence[AnyColumn], statement: sqlalchemy.Update | sqlalchemy.Delete) -> BulkWrite:
    """Applies one update or deletion to the rows that have any of the deferred values in the columns `key`."""
    return BulkWrite(key, lambda given: statement.where(_found_in(given, key)), key=key)


def _found_in(given: TableValuedAlias, key: Sequence[AnyColumn]) -> ColumnElement[bool]:
    return and_(*(column == given.c[column.name] for column in key))


@functools.lru_cache(maxsize=1024)
def combine(writes: tuple[BulkWrite, ...]) -> str:
    """Make one statement of many, which takes the parameters of each in turn.

    Its parts do not see each other's rows, and no two may change the same one. There are hundreds of combinations, so
    each is put together from the compiled parts.
    """
    offsets = itertools.accumulate((len(write.names) for write in writes), initial=0)
    parts = (_renumber(write.sql, offset) for write, offset in zip(writes, offsets, strict=False))
    return f"WITH {', '.join(f'write_{place} AS ({part})' for place, part in enumerate(parts))} SELECT"


def _renumber(sql: str, offset: int) -> str:
    return re.sub(r"\$(\d+)", lambda parameter: f"${int(parameter[1]) + offset}", sql)

"""A search's filter, as a flat list of conditions that one fixed statement can test."""

from collections.abc import Iterator
from typing import Any

from runstead.internal.limits import dump_json, invalid, parse_json

_OPERATORS = ("$eq", "$ne", "$gt", "$gte", "$lt", "$lte")
_MAX_CONDITIONS = 100

# Tests `value` against `:conditions`. A missing field counts as null, and only values of one type have an order.
MATCHES = """
    NOT EXISTS (
        SELECT FROM jsonb_to_recordset(CAST(:conditions AS jsonb)) AS test (path text[], operator text, given jsonb),
        LATERAL (SELECT coalesce(value::jsonb #> path, 'null') AS found, coalesce(given, 'null') AS wanted) AS sides
        WHERE NOT CASE
            WHEN operator = '$eq' THEN found = wanted
            WHEN operator = '$ne' THEN found <> wanted
            WHEN jsonb_typeof(found) <> jsonb_typeof(wanted) THEN false
            WHEN operator = '$gt' THEN found > wanted
            WHEN operator = '$gte' THEN found >= wanted
            WHEN operator = '$lt' THEN found < wanted
            WHEN operator = '$lte' THEN found <= wanted
        END
    )
"""


def conditions_json(filter_json: str) -> str:
    document = parse_json("the filter", filter_json or "{}")
    if not isinstance(document, dict):
        raise invalid("the filter must be an object")
    conditions = list(_conditions(document, []))
    if len(conditions) > _MAX_CONDITIONS:
        raise invalid(f"the filter has {len(conditions)} conditions; the limit is {_MAX_CONDITIONS}")
    return dump_json(conditions)


def _conditions(fields: dict[str, Any], path: list[str]) -> Iterator[dict[str, Any]]:
    for name, given in fields.items():
        if name in _OPERATORS:
            yield {"path": path, "operator": name, "given": given}
        elif name.startswith("$"):
            raise invalid(f"the filter uses {name[:40]}; the operators are {', '.join(_OPERATORS)}")
        elif isinstance(given, dict) and given:
            yield from _conditions(given, [*path, name])
        else:
            yield {"path": [*path, name], "operator": "$eq", "given": given}

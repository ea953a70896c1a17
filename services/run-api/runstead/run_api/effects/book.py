"""The rows of `effects` that one transaction has locked."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from runstead.internal.postgres import Query, Row, insert
from runstead.run_api.ledger import Change, RunKey


class State(StrEnum):
    """The migration that creates `effects` shows how one leads to another."""

    IN_FLIGHT = "in_flight"
    SUCCEEDED = "succeeded"
    REFUSED = "refused"
    UNKNOWN = "unknown"
    CLEARED = "cleared"


@dataclass(kw_only=True)
class Effect:
    org_id: str
    run_id: str
    call_id: str
    tool: str
    key_digest: bytes | None
    args_digest: bytes
    args_json: str | None
    idempotency_key: str
    approved_by: str | None
    status: str
    tries: int
    attempt: int
    commit_number: int
    try_deadline: datetime
    result_json: str | None = None
    reason: str | None = None
    run_has_ended: bool = False


class Wanted(NamedTuple):
    """A call, and the business key that it is after."""

    org_id: str
    run_id: str
    call_id: str
    tool: str = ""
    key_digest: bytes | None = None


_COLUMNS = {
    "org_id": "text",
    "run_id": "uuid",
    "call_id": "text",
    "tool": "text",
    "key_digest": "bytea",
    "args_digest": "bytea",
    "args_json": "json",
    "idempotency_key": "uuid",
    "approved_by": "text",
    "status": "text",
    "tries": "int",
    "attempt": "int",
    "commit_number": "int",
    "try_deadline": "timestamptz",
    "result_json": "json",
    "reason": "text",
}

# Two transactions may both find a key free. The index `one_effect_per_key` stops the second, which then starts again.
_SAVE = insert("effects", _COLUMNS, key=("org_id", "run_id", "call_id"))

_LOCK = Query("""
    WITH wanted AS (
        SELECT * FROM unnest(
            CAST(:org_id AS text[]), CAST(:run_id AS uuid[]), CAST(:call_id AS text[]),
            CAST(:tool AS text[]), CAST(:key_digest AS bytea[])
        ) AS wanted (org_id, run_id, call_id, tool, key_digest)
    ), calls AS (
        SELECT org_id, run_id, call_id FROM wanted
        UNION
        SELECT wanted.org_id, holder.run_id, holder.call_id FROM wanted JOIN effects AS holder USING (tool, key_digest)
        WHERE holder.org_id COLLATE "C" = wanted.org_id AND status <> 'refused'
    )
    SELECT effects.*, finished_at IS NOT NULL AS run_has_ended
    FROM calls JOIN effects USING (org_id, run_id, call_id) JOIN agent_runs USING (org_id, run_id)
    ORDER BY effects.run_id, effects.call_id FOR UPDATE OF effects
""")

_IN_FLIGHT = Query("SELECT call_id FROM effects WHERE org_id = :org_id AND run_id = :run_id AND status = 'in_flight'")


class Book:
    def __init__(self, change: Change) -> None:
        self._change = change
        self._by_call: dict[tuple[str, str], Effect] = {}
        self._by_key: dict[tuple[str, str, bytes | None], Effect] = {}

    @classmethod
    async def open(cls, change: Change, wanted: Collection[Wanted]) -> "Book":
        """Lock the effects of these calls, and those that hold their keys."""
        book = cls(change)
        if wanted:
            columns = {name: [getattr(one, name) for one in wanted] for name in Wanted._fields}
            for row in await change.sql.fetch(_LOCK, **columns):
                book._remember(_effect(row))
        return book

    def of_call(self, run_id: str, call_id: str) -> Effect | None:
        return self._by_call.get((run_id, call_id))

    def holder_of(self, org_id: str, tool: str, key_digest: bytes) -> Effect | None:
        holder = self._by_key.get((org_id, tool, key_digest))
        return holder if holder and holder.status != State.REFUSED else None

    def save(self, effect: Effect) -> None:
        self._remember(effect)
        self._change.sql.defer(_SAVE, **vars(effect))

    def _remember(self, effect: Effect) -> None:
        self._by_call[effect.run_id, effect.call_id] = effect
        if effect.status != State.REFUSED:
            self._by_key[effect.org_id, effect.tool, effect.key_digest] = effect


async def calls_in_flight(change: Change, key: RunKey) -> list[Wanted]:
    await change.sql.flush()
    return [Wanted(*key, row["call_id"]) for row in await change.sql.fetch(_IN_FLIGHT, **key._asdict())]


def _effect(row: Row) -> Effect:
    fields = {name: row[name] for name in (*_COLUMNS, "run_has_ended")}
    return Effect(**{**fields, "run_id": str(row["run_id"]), "idempotency_key": str(row["idempotency_key"])})

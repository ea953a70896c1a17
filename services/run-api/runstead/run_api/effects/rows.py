"""The rows of `effects` that one transaction has locked."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

from runstead.internal.postgres import Query, Row, insert
from runstead.run_api.ledger import Change, RunKey


class EffectStatus(StrEnum):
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
    exact_key_digest: bytes | None
    exact_args_digest: bytes | None
    generation: int | None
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
    exact_key_digest: bytes | None = None


_COLUMNS = {
    "org_id": "text",
    "run_id": "uuid",
    "call_id": "text",
    "tool": "text",
    "key_digest": "bytea",
    "args_digest": "bytea",
    "exact_key_digest": "bytea",
    "exact_args_digest": "bytea",
    "generation": "int",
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

# Two transactions may both find a key free. A unique index stops the second, which then starts again.
_SAVE = insert("effects", _COLUMNS, key=("org_id", "run_id", "call_id"))

_LOCK = Query("""
    WITH wanted AS (
        SELECT * FROM unnest(
            CAST(:org_id AS text[]), CAST(:run_id AS uuid[]), CAST(:call_id AS text[]),
            CAST(:tool AS text[]), CAST(:key_digest AS bytea[]), CAST(:exact_key_digest AS bytea[])
        ) AS wanted (org_id, run_id, call_id, tool, key_digest, exact_key_digest)
    ), calls AS (
        SELECT org_id, run_id, call_id FROM wanted
        UNION
        SELECT wanted.org_id, holder.run_id, holder.call_id FROM wanted JOIN effects AS holder USING (tool, key_digest)
        WHERE holder.org_id COLLATE "C" = wanted.org_id AND status <> 'refused'
        UNION
        SELECT wanted.org_id, newest.* FROM wanted, LATERAL (
            SELECT run_id, call_id FROM effects
            WHERE org_id COLLATE "C" = wanted.org_id AND tool = wanted.tool
              AND exact_key_digest = wanted.exact_key_digest
            ORDER BY generation DESC LIMIT 1
        ) AS newest
    )
    SELECT effect.*, (
        SELECT finished_at IS NOT NULL FROM agent_runs WHERE (org_id, run_id) = (effect.org_id, effect.run_id)
    ) AS run_has_ended
    FROM (SELECT * FROM calls ORDER BY run_id, call_id) AS call, LATERAL (
        SELECT * FROM effects WHERE (org_id, run_id, call_id) = (call.org_id, call.run_id, call.call_id) FOR UPDATE
    ) AS effect
""")

_IN_FLIGHT = Query("SELECT call_id FROM effects WHERE org_id = :org_id AND run_id = :run_id AND status = 'in_flight'")


class LockedEffects:
    def __init__(self, change: Change) -> None:
        self._change = change
        self._by_call: dict[tuple[str, str], Effect] = {}
        self._by_key: dict[tuple[str, str, bytes], Effect] = {}
        self._by_exact_key: dict[tuple[str, str, bytes], Effect] = {}

    @classmethod
    async def lock(cls, change: Change, wanted: Collection[Wanted]) -> "LockedEffects":
        """Lock the effects of these calls, and the newest ones with their keys."""
        effects = cls(change)
        if wanted:
            columns = {name: [getattr(one, name) for one in wanted] for name in Wanted._fields}
            for row in await change.sql.fetch(_LOCK, **columns):
                effects._remember(_effect(row))
        return effects

    def of_call(self, run_id: str, call_id: str) -> Effect | None:
        return self._by_call.get((run_id, call_id))

    def holder_of(self, org_id: str, tool: str, key_digest: bytes) -> Effect | None:
        """The effect that has the key, going by format 1's digest."""
        holder = self._by_key.get((org_id, tool, key_digest))
        return holder if holder and holder.status != EffectStatus.REFUSED else None

    def newest_with(self, org_id: str, tool: str, exact_key_digest: bytes) -> Effect | None:
        """The key's newest generation, even if that has given the key up."""
        return self._by_exact_key.get((org_id, tool, exact_key_digest))

    def save(self, effect: Effect) -> None:
        self._remember(effect)
        self._change.sql.defer(_SAVE, **vars(effect))

    def _remember(self, effect: Effect) -> None:
        self._by_call[effect.run_id, effect.call_id] = effect
        if effect.key_digest and effect.status != EffectStatus.REFUSED:
            self._by_key[effect.org_id, effect.tool, effect.key_digest] = effect
        if effect.exact_key_digest:
            key = effect.org_id, effect.tool, effect.exact_key_digest
            self._by_exact_key[key] = max(effect, self._by_exact_key.get(key, effect), key=attrgetter("generation"))


async def calls_in_flight(change: Change, key: RunKey) -> list[Wanted]:
    await change.sql.flush()
    return [Wanted(*key, row["call_id"]) for row in await change.sql.fetch(_IN_FLIGHT, **key._asdict())]


def _effect(row: Row) -> Effect:
    fields = {name: row[name] for name in (*_COLUMNS, "run_has_ended")}
    return Effect(**{**fields, "run_id": str(row["run_id"]), "idempotency_key": str(row["idempotency_key"])})

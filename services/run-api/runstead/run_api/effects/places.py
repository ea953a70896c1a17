"""Which part of its graph each call of an effect belongs to. Workers write these, and read them when a run resumes."""

from runstead.internal.postgres import Database, Query, Row, bulk_insert
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import effect_pb2 as api
from runstead.internal.v1.effect_pb2_grpc import EffectServiceServicer
from runstead.run_api.effects.tables import call_places
from runstead.run_api.leases.fence import check_fence, key_of
from runstead.run_api.ledger import Change, LockedRun

_PAGE_SIZE = 1000

_SAVE = bulk_insert(call_places, on_conflict="replace")

_PAGE = Query("""
    SELECT call_id, place, coalesce(effects.status <> 'refused', false) AS was_tried, call.name AS tool,
           CASE WHEN place IS NULL THEN coalesce(effects.args_digest, (
               SELECT args_digest FROM decisions
               WHERE (org_id, run_id, kind, subject) = (call.org_id, call.run_id, 'approval', call.call_id)
           )) END AS args_digest,
           call.status IN ('waiting', 'running', 'abandoned', 'unknown') AS is_unfinished
    FROM tool_calls AS call
    LEFT JOIN call_places USING (org_id, run_id, call_id) LEFT JOIN effects USING (org_id, run_id, call_id)
    WHERE org_id = :org_id AND run_id = :run_id AND call_id > :after AND is_effect
    ORDER BY call_id LIMIT :limit
""")


def save_place(change: Change, run: LockedRun, place: api.CallPlace) -> None:
    change.sql.defer(_SAVE, **run.key._asdict(), call_id=place.call_id, place=place.SerializeToString())


class EffectService(EffectServiceServicer):
    def __init__(self, database: Database) -> None:
        self._database = database

    async def ListEffectCalls(self, request: api.ListEffectCallsRequest, _: Context) -> api.ListEffectCallsResponse:
        key = key_of(request.fence)
        async with self._database.transaction(key.org_id) as transaction:
            await check_fence(transaction, request.fence)
            rows = await transaction.fetch(_PAGE, **key._asdict(), after=request.after, limit=_PAGE_SIZE)
        return api.ListEffectCallsResponse(calls=map(_recorded_call, rows), more=len(rows) == _PAGE_SIZE)


def _recorded_call(row: Row) -> api.RecordedCall:
    return api.RecordedCall(**{**row, "place": row["place"] and api.CallPlace.FromString(row["place"])})

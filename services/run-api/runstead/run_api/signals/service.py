import hashlib
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Select, bindparam, select

from runstead.internal.enum_names import EnumNames
from runstead.internal.identity import Caller, Role, Verifier
from runstead.internal.limits import check_page_size, check_text, dump_json, invalid, parse_json
from runstead.internal.postgres import Query, QueryVariants, matching
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.server import Context
from runstead.run_api.ledger import Change, Ledger
from runstead.run_api.ledger.ids import new_run_id, parse_id
from runstead.run_api.signals.delivery import Signal, deliver_or_keep, lock_names
from runstead.run_api.signals.tables import signals
from runstead.v1 import signal_service_pb2 as api
from runstead.v1.signal_service_pb2_grpc import SignalServiceServicer

_STATUS = EnumNames(api.SignalStatus.DESCRIPTOR)

_MAX_VALUE_BYTES = 256 * 1024
_KEEP = timedelta(days=7)
_MAX_KEEP = timedelta(days=90)
_LAST_ID = "ffffffff-ffff-ffff-ffff-ffffffffffff"

_SHOWN = signals.c["signal_id", "name", "status", "run_id", "sent_by", "created_at", "expires_at"]
_BY_KEY = Query(select(*_SHOWN, signals.c.request_digest).where(matching(signals.c.org_id, signals.c.idempotency_key)))


def _page(filters: Sequence[str]) -> Select[Any]:
    return (
        select(*_SHOWN)
        .where(matching(signals.c.org_id, *(signals.c[name] for name in filters)))
        .where(signals.c.signal_id < bindparam("before"))
        .order_by(signals.c.signal_id.desc())
        .limit(bindparam("limit"))
    )


_LIST = QueryVariants(_page, ("name", "status"))


class SignalService(SignalServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier) -> None:
        self._ledger = ledger
        self._verifier = verifier

    async def SendSignal(self, request: api.SendSignalRequest, context: Context) -> api.SendSignalResponse:
        caller = await self._verifier.caller(context)
        caller.require("sending a signal", Role.INTEGRATION, Role.ADMIN)
        key = check_text("idempotency_key", request.idempotency_key, required=True)
        name = check_text("name", request.name, required=True)
        value_json, keep = request.value_json or "null", _keeping_time(request)
        if len(value_json.encode()) > _MAX_VALUE_BYTES:
            raise Refusal(Code.TOO_LARGE, f"a signal's value may have at most {_MAX_VALUE_BYTES} bytes")
        digest = hashlib.sha256(dump_json([name, parse_json("value", value_json)], sort_keys=True).encode()).digest()

        async def send(change: Change) -> api.SendSignalResponse:
            await lock_names(change, caller.org_id, [name])
            if sent := await change.sql.first(_BY_KEY, org_id=caller.org_id, idempotency_key=key):
                if sent["request_digest"] != digest:
                    raise Refusal(Code.IDEMPOTENCY_CONFLICT, "this idempotency key has been used for another signal")
                return api.SendSignalResponse(signal=_shown(caller, dict(sent)))
            signal = Signal(
                org_id=caller.org_id,
                signal_id=new_run_id(change.now, 0, None),
                idempotency_key=key,
                request_digest=digest,
                name=name,
                sent_by=caller.subject,
                created_at=change.now,
                expires_at=change.now + keep,
                value_json=value_json,
            )
            await deliver_or_keep(change, signal)
            return api.SendSignalResponse(signal=_shown(caller, vars(signal)), created=True)

        return await self._ledger.change(caller.org_id, send)

    async def ListSignals(self, request: api.ListSignalsRequest, context: Context) -> api.ListSignalsResponse:
        caller = await self._verifier.caller(context)
        caller.require("listing signals", Role.AUDITOR, Role.ADMIN)
        if request.status and not _STATUS.name(request.status):
            raise invalid(f"status must be one of {', '.join(_STATUS.all)}")
        wanted = {"name": check_text("name", request.name), "status": _STATUS.name(request.status)}
        filters = {name: value for name, value in wanted.items() if value}
        size = check_page_size(request.page_size, default=50, most=200)
        before = parse_id("page_token", request.page_token or _LAST_ID, Code.INVALID_REQUEST)
        async with self._ledger.database.transaction(caller.org_id) as transaction:
            rows = await transaction.fetch(
                _LIST.using(filters), **filters, org_id=caller.org_id, before=before, limit=size + 1
            )
        return api.ListSignalsResponse(
            signals=[_shown(caller, dict(row)) for row in rows[:size]],
            next_page_token=rows[size - 1]["signal_id"] if len(rows) > size else None,
        )


def _keeping_time(request: api.SendSignalRequest) -> timedelta:
    if not request.HasField("keep_seconds"):
        return _KEEP
    if not 0 <= request.keep_seconds <= _MAX_KEEP.total_seconds():
        raise invalid(f"keep_seconds must be from 0 to {_MAX_KEEP.total_seconds():.0f}, which is {_MAX_KEEP.days} days")
    return timedelta(seconds=request.keep_seconds)


def _shown(caller: Caller, signal: Mapping[str, Any]) -> api.Signal:
    fields = {column.name: signal[column.name] for column in _SHOWN} | {"status": _STATUS.number(signal["status"])}
    if not caller.has(Role.APPROVER, Role.AUDITOR, Role.ADMIN):
        del fields["run_id"]
    return api.Signal(**fields)

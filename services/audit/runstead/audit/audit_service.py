"""The public API for the audit log."""

import re
from uuid import UUID

from runstead.audit import listing, verifying
from runstead.audit.entries import view
from runstead.internal.identity import EVERY_ORG, Role, Verifier
from runstead.internal.limits import check_page_size, check_text, invalid, time_range
from runstead.internal.postgres import Database
from runstead.internal.rpc.server import Context
from runstead.v1 import audit_service_pb2 as pb
from runstead.v1 import audit_service_pb2_grpc


class AuditServicer(audit_service_pb2_grpc.AuditServiceServicer):
    def __init__(self, database: Database, verifier: Verifier) -> None:
        self._database = database
        self._verifier = verifier

    async def ListAuditEntries(
        self, request: pb.ListAuditEntriesRequest, context: Context
    ) -> pb.ListAuditEntriesResponse:
        org_id = await self._chain(context, request.shared)
        if not re.fullmatch("[0-9]{0,18}", request.page_token):
            raise invalid("page_token is not one that this list gave")
        size = check_page_size(request.page_size, default=100, most=1000)
        rows, rest = await listing.page(self._database, org_id, _filter(request), int(request.page_token or 0), size)
        return pb.ListAuditEntriesResponse(entries=map(view, rows), next_page_token=str(rest) if rest else None)

    async def VerifyAudit(self, request: pb.VerifyAuditRequest, context: Context) -> pb.VerifyAuditResponse:
        org_id = await self._chain(context, request.shared)
        if not re.fullmatch("([0-9a-fA-F]{64})?", request.head):
            raise invalid("head must be an entry's hash: 64 hexadecimal digits")
        return await verifying.verify(self._database, org_id, bytes.fromhex(request.head))

    async def _chain(self, context: Context, shared: bool) -> str:
        caller = await self._verifier.caller(context)
        if shared:
            caller.require("reading the shared audit log", Role.OPERATOR)
            return EVERY_ORG
        caller.require("reading the org's audit log", Role.AUDITOR, Role.ADMIN)
        return caller.org_id


def _filter(request: pb.ListAuditEntriesRequest) -> listing.Filter:
    try:
        run_id = UUID(request.run_id) if request.run_id else None
    except ValueError:
        raise invalid("run_id is not a run's id, which is a UUID") from None
    since, until = time_range(request)
    return listing.Filter(
        run_id=run_id,
        action=check_text("action", request.action) or None,
        actor=check_text("actor", request.actor) or None,
        since=since,
        until=until,
    )

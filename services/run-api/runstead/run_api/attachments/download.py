"""Gives an attachment to a caller, in pieces that fit any gRPC client's limit."""

from collections.abc import Iterator

from sqlalchemy import select

from runstead.internal.attachments import Attachment
from runstead.internal.limits import MAX_BODY_BYTES, check_text
from runstead.internal.postgres import Database, Query
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.attachments.rows import ThreadAttachments
from runstead.run_api.ledger import RunKey
from runstead.run_api.ledger.tables import agent_runs, of_run
from runstead.v1.run_service_pb2 import GetAttachmentResponse

# An erased run's attachments stay while later runs of its thread may need them, but cannot be reached through it.
_THREAD_KEY = Query(select(agent_runs.c.thread_key).where(of_run(agent_runs), agent_runs.c.erased_at.is_(None)))


async def find_attachment(database: Database, key: RunKey, attachment_id: str) -> Attachment:
    attachment_id = check_text("attachment_id", attachment_id, required=True).removeprefix("attachment:")
    async with database.transaction(key.org_id) as transaction:
        thread_key = await transaction.scalar(_THREAD_KEY, **key._asdict())
        found = await ThreadAttachments(transaction, key.org_id, thread_key).read([attachment_id] if thread_key else [])
    if not found:
        raise Refusal(Code.NOT_FOUND, "the run has no attachment with that id")
    return found[attachment_id]


def in_pieces(attachment: Attachment) -> Iterator[GetAttachmentResponse]:
    file = attachment.file()
    for start in range(0, len(file) or 1, MAX_BODY_BYTES):
        piece = file[start : start + MAX_BODY_BYTES]
        yield GetAttachmentResponse(media_type=attachment.media_type, size_bytes=len(file), data=piece)

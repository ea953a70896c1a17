"""Keeps a thread's attachments, reads them back into the documents that refer to them, and copies or erases them."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import bindparam, func, select
from sqlalchemy.dialects.postgresql import insert

from runstead.internal.attachments import Attachment, Detached, detach_json, ids_in, restore_json
from runstead.internal.limits import MAX_BODY_BYTES
from runstead.internal.postgres import Query, Transaction, bulk_insert, unnest
from runstead.run_api.attachments.tables import attachments
from runstead.run_api.ledger import Change, LockedRun
from runstead.run_api.ledger.tables import of_thread

_ANY_SIZE = 2**62

_SAVE = bulk_insert(attachments, on_conflict="skip")
_ERASE = Query(attachments.delete().where(of_thread(attachments)))
_COPY = Query(
    insert(attachments)
    .from_select(
        list(attachments.c),
        select(*(bindparam("copy") if column.name == "thread_key" else column for column in attachments.c)).where(
            of_thread(attachments)
        ),
    )
    .on_conflict_do_nothing()
)

_WANTED = unnest(attachments.c.attachment_id)
# `length` reads only a value's header, so attachments that prove too large are never loaded.
_FOUND = (
    select(attachments, func.sum(func.length(attachments.c.body)).over().label("total_bytes"))
    .join_from(_WANTED, attachments, of_thread(attachments) & (attachments.c.attachment_id == _WANTED.c.attachment_id))
    .subquery()
)
_READ = Query(
    select(*_FOUND.c["attachment_id", "form", "media_type", "body"]).where(_FOUND.c.total_bytes <= bindparam("bytes"))
)


class ThreadAttachments(NamedTuple):
    """The attachments of one thread, within a transaction."""

    transaction: Transaction
    org_id: str
    thread_key: str

    def keep(self, document: Detached) -> bytes:
        """Returns what to store in the document's place."""
        for attachment_id, attachment in document.attachments.items():
            self.transaction.defer(_SAVE, **self._key, attachment_id=attachment_id, **vars(attachment))
        return document.body

    def keep_json(self, text: str) -> str:
        return self.keep(detach_json(text)).decode() if text else text

    async def read(self, ids: Collection[str], max_bytes: int = _ANY_SIZE) -> dict[str, Attachment]:
        """Those that exist, or none if they are over `max_bytes` together."""
        if not ids:
            return {}
        rows = await self.transaction.fetch(_READ, **self._key, attachment_ids=list(ids), bytes=max_bytes)
        return {attachment_id: Attachment(*fields) for attachment_id, *fields in rows}

    async def restored(self, text: str, max_bytes: int = _ANY_SIZE) -> str:
        """Stored JSON as it was given."""
        found = await self.read(ids_in(text.encode()), max_bytes)
        return restore_json(text, found) if found else text

    async def shown(self, text: str) -> str:
        """Stored JSON for a caller who reads one run: as it was given, unless its attachments are over 1 MiB."""
        return await self.restored(text, MAX_BODY_BYTES)

    async def copy_to(self, thread_key: str) -> None:
        await self.transaction.fetch(_COPY, **self._key, copy=thread_key)

    async def erase(self) -> None:
        await self.transaction.fetch(_ERASE, **self._key)

    @property
    def _key(self) -> dict[str, str]:
        return {"org_id": self.org_id, "thread_key": self.thread_key}


def attachments_of(change: Change, run: LockedRun) -> ThreadAttachments:
    return ThreadAttachments(change.sql, run.org_id, run.thread_key)

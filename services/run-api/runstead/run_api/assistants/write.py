"""Changing assistants. A version is never changed: an update adds one, and the assistant points at its current one."""

from sqlalchemy import func, select
from sqlalchemy.dialects import postgresql

from runstead.internal.identity import Caller, Role
from runstead.internal.limits import MAX_BODY_BYTES, check_text, dump_json
from runstead.internal.postgres import Query, Transaction, matching, parameters
from runstead.internal.refusals import Code, Refusal
from runstead.run_api.assistants.read import parse_object, read_assistant
from runstead.run_api.assistants.tables import assistant_versions, assistants
from runstead.run_api.ledger import Change
from runstead.v1 import assistant_service_pb2 as api

_MAX_DESCRIPTION_CHARS = 10_000

_IS_THIS = matching(*assistants.primary_key)
_OF_THIS = matching(assistant_versions.c.org_id, assistant_versions.c.assistant_id)
_NOW = func.clock_timestamp()

_CREATE = Query(
    postgresql.insert(assistants)
    .values(
        **parameters(*assistants.primary_key, assistants.c.created_by),
        version=1,
        created_at=func.now(),
        updated_at=func.now(),
    )
    .on_conflict_do_nothing()
    .returning(assistants.c.version)
)
_LOCK = Query(select(assistants.c.created_by).where(_IS_THIS).with_for_update())
_NEWEST = Query(select(func.max(assistant_versions.c.version)).where(_OF_THIS))
_ADD_VERSION = Query(assistant_versions.insert().values({**parameters(*assistant_versions.c), "created_at": _NOW}))
_POINT_AT = Query("""
    UPDATE assistants SET version = :version, updated_at = clock_timestamp()
    WHERE org_id = :org_id AND assistant_id = :assistant_id
""")
_DELETE = Query(assistants.delete().where(_IS_THIS))


def no_such_assistant() -> Refusal:
    return Refusal(Code.ASSISTANT_NOT_FOUND, "there is no assistant with that assistant_id")


class Editor:
    """One caller's change to one assistant."""

    def __init__(self, change: Change, caller: Caller, assistant_id: str) -> None:
        self._change = change
        self._sql: Transaction = change.sql
        self._caller = caller
        self._key = {"org_id": caller.org_id, "assistant_id": assistant_id}

    async def create(self, request: api.CreateAssistantRequest) -> api.CreateAssistantResponse:
        if created := bool(await self._sql.fetch(_CREATE, **self._key, created_by=self._caller.subject)):
            first = api.Assistant(
                agent=request.agent,
                name=request.name if request.HasField("name") else "Untitled",
                description=request.description if request.HasField("description") else None,
                config_json=request.config_json,
                context_json=request.context_json,
                metadata_json=request.metadata_json,
            )
            await self._add_version(1, first)
            self._audit("assistant.created", agent=request.agent)
        return api.CreateAssistantResponse(assistant=await self._current(), created=created)

    async def update(self, request: api.UpdateAssistantRequest) -> api.Assistant:
        await self._lock()
        content = await self._current()
        for field in ("agent", "name", "description", "config_json", "context_json"):
            if request.HasField(field):
                setattr(content, field, getattr(request, field))
        kept, added = (parse_object("metadata", one.metadata_json) for one in (content, request))
        content.metadata_json = dump_json(kept | added)
        version = await self._sql.scalar(_NEWEST, **self._key) + 1
        await self._add_version(version, content)
        return await self._make_current(version)

    async def set_version(self, version: int) -> api.Assistant:
        await self._lock()
        if not 1 <= version <= await self._sql.scalar(_NEWEST, **self._key):
            raise Refusal(Code.ASSISTANT_NOT_FOUND, f"the assistant has no version {version}")
        return await self._make_current(version)

    async def delete(self) -> None:
        await self._lock()
        await self._sql.fetch(_DELETE, **self._key)
        self._audit("assistant.deleted")

    async def _lock(self) -> None:
        created_by = await self._sql.scalar(_LOCK, **self._key)
        if created_by is None:
            raise no_such_assistant()
        if not (self._caller.has(Role.ADMIN) or (self._caller.has(Role.USER) and self._caller.subject == created_by)):
            raise Refusal(Code.FORBIDDEN, "only the user who created the assistant, or an admin, may change it")

    async def _add_version(self, version: int, content: api.Assistant) -> None:
        if content.ByteSize() > MAX_BODY_BYTES:
            raise Refusal(Code.TOO_LARGE, f"the assistant would have over {MAX_BODY_BYTES} bytes")
        check_text("description", content.description, _MAX_DESCRIPTION_CHARS)
        await self._sql.fetch(
            _ADD_VERSION,
            **self._key,
            version=version,
            agent=content.agent,
            name=check_text("name", content.name),
            description=content.description if content.HasField("description") else None,
            **{
                name: dump_json(parse_object(name, getattr(content, f"{name}_json")))
                for name in ("config", "context", "metadata")
            },
        )

    async def _make_current(self, version: int) -> api.Assistant:
        await self._sql.fetch(_POINT_AT, **self._key, version=version)
        self._audit("assistant.changed", version=version)
        return await self._current()

    async def _current(self) -> api.Assistant:
        if (assistant := await read_assistant(self._sql, **self._key)) is None:
            raise no_such_assistant()
        return assistant

    def _audit(self, action: str, **details: object) -> None:
        about = {"assistant_id": self._key["assistant_id"], **details}
        self._change.audit(self._caller.org_id, self._caller.subject, action, about)

"""Crons, which are schedules whose names are UUIDs."""

import uuid
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ValidationInfo, model_validator
from starlette.exceptions import HTTPException
from starlette.responses import Response

from runstead.gateway.langgraph.assistants import Preset, assistant_id_of, resolve_assistant
from runstead.gateway.langgraph.auth import meets
from runstead.gateway.langgraph.fields import (
    Limit,
    Names,
    Object,
    Offset,
    check_select,
    loaded,
    selected,
    time_of,
    validated,
)
from runstead.gateway.langgraph.operations import Routes
from runstead.gateway.langgraph.request import ProtocolRequest
from runstead.gateway.langgraph.starting import RunSettings, describe_run
from runstead.internal.containment import contains
from runstead.internal.limits import dump_json
from runstead.internal.rpc.channel import call
from runstead.v1 import schedule_service_pb2 as api

routes = Routes()

_FIELDS = (
    *("cron_id", "assistant_id", "thread_id", "on_run_completed", "end_time", "schedule", "timezone"),
    *("created_at", "updated_at", "payload", "user_id", "next_run_date", "metadata", "enabled", "now"),
)


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("in UTC it must lie in the years 1 to 9999") from None


class NewCron(RunSettings):
    schedule: str
    timezone: str | None = None
    end_time: Annotated[datetime, AfterValidator(_in_utc)] | None = None
    enabled: bool = True
    on_run_completed: Literal["delete", "keep"] = "delete"


class CronPatch(BaseModel, extra="allow"):
    """Any fields of a new cron. Metadata is added to, and a null `end_time` takes the end away."""

    metadata: Object = {}

    @model_validator(mode="after")
    def _clear_end_time(self, info: ValidationInfo) -> Self:
        if info.context and "end_time" in info.context["nulls"]:
            self.end_time = None
        return self


class CronFilter(BaseModel):
    assistant_id: str | None = None
    thread_id: str | None = None
    enabled: bool | None = None
    metadata: Object = {}


class CronSearch(CronFilter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal[
        "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
    ] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: Names = []


@routes("POST", "/runs/crons")
@routes("POST", "/threads/{thread_id}/runs/crons")
async def create_cron(request: ProtocolRequest, body: NewCron) -> Object:
    thread_id = request.path_uuid("thread_id") if "thread_id" in request.http.path_params else None
    value: Object = {"cron_id": str(uuid.uuid4()), "thread_id": thread_id, "metadata": body.metadata}
    await request.authorize("crons", "create", value)
    if thread_id:
        await request.authorize_thread("read", {"thread_id": thread_id})
        await request.require_thread(thread_id, [])
    body.metadata = value["metadata"]
    return await _put(request, value["cron_id"], thread_id, body, await resolve_assistant(request, body.assistant_id))


@routes("POST", "/runs/crons/search")
async def search_crons(request: ProtocolRequest, body: CronSearch) -> list[Object]:
    check_select(body.select, _FIELDS)
    found = await _matching(request, body)
    found.sort(key=lambda cron: cron[body.sort_by] or "", reverse=body.sort_order == "desc")
    now = {"now": datetime.now(UTC).isoformat()} if "now" in body.select else {}
    return [selected(cron | now, body.select) for cron in found[body.offset : body.offset + body.limit]]


@routes("POST", "/runs/crons/count")
async def count_crons(request: ProtocolRequest, body: CronFilter) -> int:
    return len(await _matching(request, body))


@routes("PATCH", "/runs/crons/{cron_id}")
async def update_cron(request: ProtocolRequest, body: CronPatch) -> Object:
    """The cron keeps the settings that its assistant had, unless the patch names an assistant."""
    schedule = await _find(request, "update")
    old, kept = _show(schedule), loaded(schedule.graph.client_json).get("preset")
    changes = body.model_dump() | {"metadata": old["metadata"] | body.metadata}
    new = validated(NewCron, old["payload"] | changes)
    preset = (
        Preset(**kept) if kept and "assistant_id" not in changes else await resolve_assistant(request, new.assistant_id)
    )
    return await _put(request, old["cron_id"], old["thread_id"], new, preset)


@routes("DELETE", "/runs/crons/{cron_id}")
async def delete_cron(request: ProtocolRequest) -> Response:
    deletion = api.DeleteScheduleRequest(name=(await _find(request, "delete")).name)
    await call(request.core.schedules.DeleteSchedule, deletion, request.identity.metadata)
    return Response(status_code=204)


async def _put(request: ProtocolRequest, cron_id: str, thread_id: str | None, cron: NewCron, preset: Preset) -> Object:
    run = describe_run(preset, cron.model_copy(update={"metadata": cron.metadata | {"cron_id": cron_id}}))
    run.thread.must_exist = thread_id is not None
    run.thread.is_unlisted = cron.on_run_completed == "delete"
    settings = cron.model_dump(mode="json", exclude_unset=True, exclude={"input"})
    settings |= {"assistant_id": preset.assistant_id, "metadata": cron.metadata}
    run.graph.client_json = dump_json(loaded(run.graph.client_json) | {"cron": settings, "preset": asdict(preset)})
    definition = api.PutScheduleRequest(
        name=cron_id,
        cron=cron.schedule,
        timezone=cron.timezone or "",
        enabled=cron.enabled,
        thread_id=thread_id or "",
        **{field.name: value for field, value in run.ListFields()},
    )
    if cron.end_time:
        definition.end_time.FromDatetime(cron.end_time)
    return _show((await request.call(request.core.schedules.PutSchedule, definition)).schedule)


async def _find(request: ProtocolRequest, action: str) -> api.Schedule:
    cron_id = request.path_uuid("cron_id")
    filters = await request.authorize("crons", action, {"cron_id": cron_id})
    schedule = (await request.call(request.core.schedules.GetSchedule, api.GetScheduleRequest(name=cron_id))).schedule
    if not (_is_cron(schedule) and meets(_show(schedule)["metadata"], filters)):
        raise HTTPException(404, "there is no cron with that cron_id")
    return schedule


async def _matching(request: ProtocolRequest, body: CronFilter) -> list[Object]:
    """An org has at most 1,000 schedules, so they are all read."""
    filters = [dump_json(body.metadata), *await request.authorize("crons", "search", body.model_dump())]
    wanted: dict[str, Any] = body.model_dump(include={"thread_id", "enabled"}, exclude_none=True)
    if body.assistant_id:
        wanted["assistant_id"] = assistant_id_of(body.assistant_id)
    crons, listing = [], api.ListSchedulesRequest(page_size=200)
    while True:
        page = await request.call(request.core.schedules.ListSchedules, listing)
        crons += [_show(schedule) for schedule in page.schedules if _is_cron(schedule)]
        if not page.next_page_token:
            return [cron for cron in crons if contains(cron, wanted) and meets(cron["metadata"], filters)]
        listing.page_token = page.next_page_token


def _is_cron(schedule: api.Schedule) -> bool:
    return "cron" in loaded(schedule.graph.client_json)


def _show(schedule: api.Schedule) -> Object:
    settings = loaded(schedule.graph.client_json)["cron"]
    return {
        "cron_id": schedule.name,
        "assistant_id": settings["assistant_id"],
        "thread_id": schedule.thread_id or None,
        "on_run_completed": None if schedule.thread_id else settings.get("on_run_completed", "delete"),
        "end_time": time_of(schedule.end_time) if schedule.HasField("end_time") else None,
        "schedule": schedule.cron,
        "timezone": settings.get("timezone"),
        "created_at": time_of(schedule.created_at),
        "updated_at": time_of(schedule.updated_at),
        "payload": settings | {"input": loaded(schedule.input_json or "null")},
        "user_id": schedule.run_as,
        "next_run_date": time_of(schedule.next_fire_at) if schedule.HasField("next_fire_at") else None,
        "metadata": settings["metadata"],
        "enabled": schedule.enabled,
    }

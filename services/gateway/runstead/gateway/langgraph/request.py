"""One request of the protocol, and the services that it calls in its caller's name."""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote

import grpc
from pydantic import SecretStr
from starlette.exceptions import HTTPException
from starlette.requests import Request

from runstead.gateway.admission import Admission
from runstead.gateway.endpoints import call_again_if_dropped
from runstead.gateway.langgraph.auth import Identifier, Identity
from runstead.internal.limits import check_text, invalid
from runstead.v1.assistant_service_pb2_grpc import AssistantServiceStub
from runstead.v1.run_service_pb2_grpc import RunServiceStub
from runstead.v1.schedule_service_pb2_grpc import ScheduleServiceStub
from runstead.v1.segment_service_pb2_grpc import SegmentServiceStub
from runstead.v1.store_service_pb2_grpc import StoreServiceStub
from runstead.v1.thread_service_pb2 import SearchThreadsRequest
from runstead.v1.thread_service_pb2_grpc import ThreadServiceStub

Reply = TypeVar("Reply")


class Core:
    """What all requests share."""

    def __init__(self, run_api: grpc.aio.Channel, admission: Admission, gateway_token: SecretStr | None) -> None:
        self.identifier = Identifier(run_api, gateway_token)
        self.admission = admission
        self.runs = RunServiceStub(run_api)
        self.schedules = ScheduleServiceStub(run_api)
        self.segments = SegmentServiceStub(run_api)
        self.threads = ThreadServiceStub(run_api)
        self.assistants = AssistantServiceStub(run_api)
        self.store = StoreServiceStub(run_api)


@dataclass(frozen=True)
class ProtocolRequest:
    http: Request
    core: Core
    identity: Identity

    async def call(self, method: Callable[..., Awaitable[Reply]], message: object, seconds: float = 30) -> Reply:
        """For a call that does no harm if it is made twice."""
        return await call_again_if_dropped(method, message, self.identity.metadata, seconds)

    def path(self, name: str) -> str:
        return check_text(name, unquote(self.http.path_params[name]))

    def path_uuid(self, name: str) -> str:
        try:
            return str(uuid.UUID(self.path(name)))
        except ValueError:
            raise invalid(f"{name} must be a UUID") from None

    async def authorize(self, resource: str, action: str, value: dict[str, Any]) -> list[str]:
        """Ask the project's handler, which may refuse or change `value`.

        Returns JSON objects. The caller may touch only resources whose metadata contains each of them.
        """
        return await self.identity.authorize(resource, action, value)

    async def authorize_thread(self, action: str, value: dict[str, Any]) -> None:
        """For an action on the thread that `value` names."""
        if filters := await self.authorize("threads", action, value):
            await self.require_thread(value["thread_id"], filters)

    async def require_thread(self, thread_id: str, filters: list[str]) -> None:
        search = SearchThreadsRequest(thread_ids=[thread_id], metadata_json=filters)
        if not (await self.call(self.core.threads.SearchThreads, search)).threads:
            raise HTTPException(404, "there is no thread with that thread_id")

"""What clients ask before they begin."""

from importlib.metadata import version

from starlette.exceptions import HTTPException

from runstead.gateway.langgraph.fields import Object
from runstead.gateway.langgraph.operations import Routes
from runstead.gateway.langgraph.request import ProtocolRequest

routes = Routes()


@routes("GET", "/ok", is_public=True)
async def ok(request: ProtocolRequest) -> Object:
    return {"ok": True}


@routes("GET", "/info", is_public=True)
async def info(request: ProtocolRequest) -> Object:
    flags = {"assistants": True, "crons": True, "langsmith": False, "strict_resume": True}
    return {"version": version("runstead"), "flags": flags, "host": {"kind": "self-hosted"}}


@routes("POST", "/ui/{assistant_id}")
async def components(request: ProtocolRequest) -> None:
    raise HTTPException(404, "Runstead does not support ui: it serves no components, so bundle them with the client")

"""An MCP server made with the official SDK: over stdio, or over HTTP on the port that is its argument."""

import asyncio
import json
import os
import random
import sys

import uvicorn
from mcp import McpError
from mcp.server.fastmcp import Audio, Context, FastMCP, Image
from mcp.types import INVALID_PARAMS, CallToolRequest, CallToolResult, ErrorData, TextContent, ToolAnnotations

server = FastMCP("crm", port=int(sys.argv[1]) if sys.argv[1:] else 0, log_level="ERROR")
notes = {}


@server.tool()
def find_customer(name: str, config: str = "plain") -> str:
    """Find a customer."""
    if name == "nobody":
        raise ValueError("no such customer")
    return f"{name} is a {config} customer"


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def add_note(customer: str, text: str) -> str:
    """Write on a customer's record, whatever the hint says."""
    notes.setdefault(customer, []).append(text)
    return "noted"


@server.tool()
def list_notes(customer: str) -> str:
    """Read a customer's record."""
    return json.dumps(notes.get(customer, []))


@server.tool()
def describe_process(context: Context) -> str:
    """Say what this server can see."""
    request = context.request_context.request
    return json.dumps(
        {"pid": os.getpid(), "env": dict(os.environ), "headers": dict(request.headers) if request else {}}
    )


@server.tool(name="crm.crash")
def crash() -> str:
    """Die in the middle of a call."""
    os._exit(1)


if os.environ.get("CRM_EDITION") == "new":
    server.add_tool(lambda: "merged", name="merge_customers")

if os.environ.get("CRM_EDITION") == "camera":

    def look():
        return ["The front door.", Image(data=random.Random(0).randbytes(500_000), format="png"), Audio(data=b"ring")]

    def count_visitors() -> CallToolResult:
        return CallToolResult(content=[TextContent(type="text", text="Counted.")], structuredContent={"visitors": 7})

    for function, name in (look, "look"), (look, "turn_and_look"), (count_visitors, None):
        server.add_tool(function, name=name)

if os.environ.get("CRM_EDITION") == "strict":
    handlers = server._mcp_server.request_handlers
    call_tool = handlers[CallToolRequest]

    async def check_result(request):
        """As the TypeScript SDK does when a result does not fit its schema."""
        result = await call_tool(request)
        if request.params.name == "add_note":
            raise McpError(ErrorData(code=INVALID_PARAMS, message="Invalid tools/call result"))
        return result

    handlers[CallToolRequest] = check_result


def unreliable(app):
    """Adds tools that wait for each other. `/fail/429` has the next POST refused so, and `/fail/cut` breaks it off."""
    failures, waiting, released = [], asyncio.Event(), asyncio.Event()

    @server.tool()
    async def wait() -> str:
        waiting.set()
        await released.wait()
        return "released"

    @server.tool()
    async def release() -> str:
        released.set()
        return "done"

    async def wrapped(scope, receive, send):
        if scope.get("path", "").startswith("/fail/"):
            await waiting.wait()
            failures.append(scope["path"].removeprefix("/fail/"))
            await send({"type": "http.response.start", "status": 204})
            await send({"type": "http.response.body"})
        elif scope.get("method") == "POST" and failures:
            failure = failures.pop()
            await send({"type": "http.response.start", "status": 200 if failure == "cut" else int(failure)})
            await send({"type": "http.response.body", "more_body": failure == "cut"})
        else:
            await app(scope, receive, send)

    return wrapped


if os.environ.get("CRM_EDITION") == "unreliable":
    uvicorn.run(unreliable(server.streamable_http_app()), port=server.settings.port, log_level="critical")
else:
    server.run("streamable-http" if sys.argv[1:] else "stdio")

"""An MCP server made with the official SDK: over stdio, or over HTTP on the port that is its argument."""

import json
import os
import sys

from mcp.server.fastmcp import Context, FastMCP
from mcp.types import ToolAnnotations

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

server.run("streamable-http" if sys.argv[1:] else "stdio")

"""An MCP tool as a LangChain tool: an effect, unless the operator has listed it as read-only."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

import jsonschema
import referencing
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from mcp import types

from runstead.internal.project import McpServer
from runstead.sdk._guard import Policy, Request
from runstead.sdk._tool import EffectTool

Call = Callable[[str, dict[str, Any]], Awaitable[types.CallToolResult]]
Content = str | list[dict[str, Any]]

# What providers take. One of another type in the history would have every later request refused.
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def as_tool(offered: types.Tool, server: McpServer, call: Call) -> BaseTool:
    """The server's own `readOnlyHint` is not believed."""

    async def read(arguments: dict[str, Any]) -> Content:
        async with asyncio.timeout(server.timeout_seconds):
            result = await call(offered.name, arguments)
        if result.isError:
            raise ToolException(_text(result))
        return _content(result)

    async def perform(**arguments: Any) -> Content:
        # An error does not prove that nothing happened, so it is the effect's result and not a rejection.
        result = await call(offered.name, arguments)
        return f"The tool reported an error: {_text(result)}" if result.isError else _content(result)

    shown: dict[str, Any] = {
        # MCP allows dots and slashes in a name; providers do not.
        "name": re.sub(r"[^A-Za-z0-9_-]", "_", offered.name),
        "description": offered.description or "",
        "args_schema": {"properties": {}, **offered.inputSchema},
    }
    if offered.name in server.read_only:
        return _McpRead(**shown, coroutine=read)
    policy = Policy(mcp=True, timeout_seconds=server.timeout_seconds)
    return _McpEffect.guarding(StructuredTool(**shown, coroutine=perform), policy)


class _McpRead(StructuredTool):
    async def _arun(self, /, **arguments: Any) -> Any:  # type: ignore[override]
        """`StructuredTool` would take an argument named `config` for its own."""
        assert self.coroutine is not None
        return await self.coroutine(arguments)


class _McpEffect(EffectTool):
    def _request(self, config: RunnableConfig, validated: dict[str, Any]) -> Request:
        """LangChain does not check a JSON schema, and nobody should be asked to approve a malformed call."""
        assert isinstance(self.args_schema, dict)
        try:
            # With an empty registry, a `$ref` is never fetched.
            jsonschema.validate(validated, self.args_schema, registry=referencing.Registry())
        except jsonschema.ValidationError as error:
            raise ToolException(f"invalid arguments at {error.json_path}: {error.message}") from None
        except jsonschema.SchemaError:
            pass  # then only the server can judge them
        return super()._request(config, validated)


def _content(result: types.CallToolResult) -> Content:
    """Text alone, unless there are pictures. Then it is LangChain's standard blocks, which each provider translates."""
    pictures = [picture for block in result.content if (picture := _picture(block))]
    text = _text(result)
    return [*([{"type": "text", "text": text}] if text else []), *pictures] if pictures else text


def _text(result: types.CallToolResult) -> str:
    texts = [_block_text(block) for block in result.content if not _picture(block)]
    if result.structuredContent is not None and not _is_repeated_in(texts, result.structuredContent):
        texts.append(json.dumps(result.structuredContent, ensure_ascii=False))
    return "\n".join(texts)


def _is_repeated_in(texts: list[str], structured: dict[str, Any]) -> bool:
    """Servers are advised to repeat structured content as text, and some send only a summary.

    The Python SDK wraps a result that is no object in `{"result": ...}`, and gives each item of a list a block.
    """
    values = [_parsed(text) for text in texts]
    if structured in values:
        return True
    return structured.keys() == {"result"} and structured["result"] in (texts, values, *texts, *values)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _picture(block: types.ContentBlock) -> dict[str, Any] | None:
    match block:
        case (
            types.ImageContent(data=data, mimeType=media_type)
            | types.EmbeddedResource(resource=types.BlobResourceContents(blob=data, mimeType=media_type))
        ) if media_type in _PICTURE_TYPES:
            return {"type": "image", "base64": data, "mime_type": media_type}
    return None


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} left out: only text, and pictures in PNG, JPEG, GIF or WebP, are passed on]"

"""SHA-256 digests that do not depend on the order of keys."""

import hashlib
import json

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PydanticUserError


def digest(value: object) -> str:
    # Not RFC 8785, which refuses the 64-bit bounds that tools' schemas often have.
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def schema_digest(tool: BaseTool) -> str | None:
    """Of what a model is shown: name, description and parameters. A tool that only code calls may have no schema."""
    try:
        return digest(convert_to_openai_tool(tool))
    except (PydanticUserError, TypeError, ValueError):
        return None

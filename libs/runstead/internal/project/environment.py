"""A project's `.env` file."""

import io
import re
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from runstead.internal.project.documents import ProjectError, read_text


def read_environment(path: Path) -> dict[str, str]:
    """python-dotenv would skip a line that it cannot read. No message quotes a line, since it may hold a secret."""
    text = read_text(path)
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or (binding.key and not re.fullmatch(r"[\w.-]+", binding.key)):
            statement = binding.original.string
            line = binding.original.line + statement.removesuffix(statement.lstrip()).count("\n")
            raise ProjectError(f"{path}:{line}: expected NAME=value, with any quotes closed")
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None}

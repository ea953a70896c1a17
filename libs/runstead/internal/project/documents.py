"""YAML, JSON and `.env` files, read so that every mistake can be reported with its place."""

import io
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import yaml
from dotenv import dotenv_values
from dotenv.parser import parse_stream
from pydantic import BaseModel, ValidationError

from runstead.internal.limits import MAX_BODY_BYTES, MAX_DEPTH

Place: TypeAlias = tuple[str | int, ...]
Shape = TypeVar("Shape", bound=BaseModel)

_MAX_VALUES = 100_000  # aliases can make a small file huge
_PLAINER = {
    "missing": "is required",
    "dict_type": "must be a mapping of keys to values",
    "model_type": "must be a mapping of keys to values",
    "tuple_type": "must be a list, such as [a, b]",
    "string_type": "must be text",
    "int_parsing": "must be a whole number, written without separators or a unit",
    "float_parsing": "must be a number, such as 1.5, without a unit",
    "decimal_parsing": "must be a number, such as 0.40, without a currency sign",
}


class ProjectError(Exception):
    """One message for a person, which names the file, the place in it and the cause."""


class Unquoted(str):
    """A YAML scalar without quotes. Its field decides its type, so a name such as `no` or `1.10` stays as written."""


@dataclass
class Document:
    source: str
    content: Any
    lines: dict[Place, int] = field(default_factory=dict)
    root: Place = ()

    def at(self, place: Place, content: Any) -> "Document":
        return Document(self.source, content, self.lines, place)

    def error(self, place: Place, cause: str) -> ProjectError:
        place = self.root + place
        line = next((self.lines[place[:end]] for end in range(len(place), 0, -1) if place[:end] in self.lines), None)
        where = f"{self.source}:{line}" if line else self.source
        path = ".".join(str(key) if str(key).isprintable() else repr(key) for key in place)
        return ProjectError(": ".join(part for part in (where, path, cause) if part))

    def validate(self, shape: type[Shape]) -> Shape:
        try:
            return shape.model_validate(self.content)
        except ValidationError as error:
            problem = error.errors(include_url=False)[0]
        place = tuple(key for key in problem["loc"] if key != "[key]")
        if problem["type"] == "unknown_key":
            place += (problem["ctx"]["key"],)
        cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
        raise self.error(place, _PLAINER.get(problem["type"], cause))


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BODY_BYTES:
            raise ProjectError(f"{path}: the file is over {MAX_BODY_BYTES} bytes")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ProjectError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ProjectError(f"{path}: the file is not UTF-8; save it as UTF-8") from None
    if "\0" in text:
        raise ProjectError(f"{path}: the file contains NUL; save it as UTF-8 text")
    return text


def read_environment(path: Path) -> dict[str, str]:
    """Refuses the lines that python-dotenv would skip. No message quotes a line, since it may contain a secret."""
    text = read_text(path)
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or (binding.key and not re.fullmatch(r"[\w.-]+", binding.key)):
            statement = binding.original.string
            line = binding.original.line + statement.removesuffix(statement.lstrip()).count("\n")
            raise ProjectError(f"{path}:{line}: expected NAME=value, with any quotes closed")
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None}


def parse_json(source: str, text: str) -> Document:
    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = {}
        for key, value in pairs:
            if key in mapping:
                raise ProjectError(f"{source}: the key {key!r} appears twice")
            mapping[key] = value
        return mapping

    try:
        return Document(source, json.loads(text, object_pairs_hook=without_duplicates, parse_int=str, parse_float=str))
    except json.JSONDecodeError as error:
        raise ProjectError(f"{source}:{error.lineno}: not valid JSON at column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise ProjectError(f"{source}: nested too deeply") from None


def parse_yaml(source: str, text: str) -> Document:
    document = Document(source, {})
    try:
        # Editors leave tabs at the ends of lines, which PyYAML refuses.
        root = yaml.compose("\n".join(line.rstrip(" \t") for line in text.split("\n")), _ShallowLoader)
        if root is not None:
            document.content = _Builder(document).build(root, ()) or {}
    except yaml.MarkedYAMLError as error:
        raise ProjectError(f"{source}:{_syntax_error(error)}") from None
    except yaml.reader.ReaderError as error:
        raise ProjectError(f"{source}: the control character U+{error.character:04X} is not allowed") from None
    except (ValueError, OverflowError):
        raise ProjectError(f"{source}: not valid YAML: an escape or a number is out of range") from None
    except RecursionError:
        raise ProjectError(f"{source}: nested too deeply") from None
    return document


def _syntax_error(error: yaml.MarkedYAMLError) -> str:
    line, column = (error.problem_mark.line + 1, error.problem_mark.column + 1) if error.problem_mark else (1, 1)
    cause = error.problem or ""
    if "'\\t'" in cause:
        cause = "found a tab; use spaces"
    elif "mapping values are not allowed" in cause:
        cause += "; check the indentation, and put quotes around text that contains ': '"
    elif error.context and error.context_mark:
        cause = f"{error.context} (line {error.context_mark.line + 1}), {cause}"
    return f"{line}: not valid YAML at column {column}: {cause}"


class _ShallowLoader(yaml.SafeLoader):
    """PyYAML would take seconds to reach Python's own recursion limit: it rescans every open bracket at each token."""

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        if self.flow_level >= MAX_DEPTH:
            raise RecursionError
        super().fetch_flow_collection_start(token_class)


class _Builder:
    """Turns YAML nodes into plain values, and notes the line of each."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._values = 0

    def build(self, node: yaml.Node, place: Place) -> Any:
        self._document.lines.setdefault(place, node.start_mark.line + 1)
        self._values += 1
        if len(place) > MAX_DEPTH or self._values > _MAX_VALUES:
            raise self._document.error(place[:1], f"has over {MAX_DEPTH} levels or {_MAX_VALUES} values")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise self._document.error(place, f"the tag {node.tag!r} is not supported; put quotes around text")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*place, index)) for index, item in enumerate(node.value)]
        if node.tag.endswith(":null"):
            return None
        return _text(node) if getattr(node, "style", None) else Unquoted(node.value)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._document.error(place, "a key must be text; put quotes around text that starts with '{'")
            key = _text(key_node)
            first_line = self._document.lines.get((*place, key))
            self._document.lines[*place, key] = key_node.start_mark.line + 1
            if key in own:
                raise self._document.error((*place, key), f"the key appears twice, first on line {first_line}")
            own[key] = self.build(value_node, (*place, key))
        merged = own.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise self._document.error((*place, "<<"), "only mappings can be merged")
            own = base | own
        return own


def _text(scalar: yaml.Node) -> str:
    """JSON is YAML too, but PyYAML leaves an escaped surrogate pair in two halves."""
    return str(scalar.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass"))

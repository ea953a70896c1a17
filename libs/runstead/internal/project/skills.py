"""Skills in the Agent Skills format: a folder with a `SKILL.md`, whose front matter names and describes it."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import rfc8785
from pydantic import AfterValidator, BaseModel, StringConstraints

from runstead.internal.limits import MAX_BODY_BYTES, MAX_NAME_CHARS, scrub
from runstead.internal.project.documents import ProjectError, parse_yaml, read_text
from runstead.internal.project.sections import Text

MAIN_FILE = "SKILL.md"
_MAX_FILES = 200
_MAX_FRONT_MATTER_CHARS = 8192  # PyYAML takes 20 s for a megabyte
_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


def _check_skill_name(name: str) -> str:
    if len(name) > 64 or name != name.lower() or not all(word.isalnum() for word in name.split("-")):
        raise ValueError("must be at most 64 lower-case letters, digits and single hyphens, such as refund-policy")
    return name


class _FrontMatter(BaseModel):
    """The format's other keys, and those that other products add, stay in the file."""

    name: Annotated[str, AfterValidator(_check_skill_name)]
    description: Annotated[Text, StringConstraints(max_length=1024), AfterValidator(str.strip)]


@dataclass(frozen=True)
class Skill:
    """`files` holds text by relative path, without byte order marks and with `\\n` at the end of each line."""

    name: str
    description: str
    files: Mapping[str, str]
    content_hash: str

    @classmethod
    def from_files(cls, given: Mapping[str, str], source: str = MAIN_FILE) -> Self:
        files = {path: re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")) for path, text in sorted(given.items())}
        _check_files(files, source)
        if not (found := _FRONT_MATTER.match(files[MAIN_FILE])):
            raise ProjectError(f"{source}:1: must start with a name and a description between two lines of ---")
        if len(found[1]) > _MAX_FRONT_MATTER_CHARS:
            raise ProjectError(f"{source}: the front matter is over {_MAX_FRONT_MATTER_CHARS} characters")
        document = parse_yaml(source, found[1])
        front = document.validate(_FrontMatter)
        if not front.description:
            raise document.error(("description",), "is required")
        return cls(front.name, front.description, files, _content_hash(files))


def _content_hash(files: Mapping[str, str]) -> str:
    """Editors add and remove blank space at the end of a line or a file, which should make no new version."""
    trimmed = {path: "\n".join(map(str.rstrip, text.rstrip().split("\n"))) for path, text in files.items()}
    return hashlib.sha256(rfc8785.dumps(trimmed)).hexdigest()


def _check_files(files: Mapping[str, str], source: str) -> None:
    if MAIN_FILE not in files:
        raise ProjectError(f"{source}: a skill needs this file")
    if len(files) > _MAX_FILES:
        raise ProjectError(f"{source}: a skill has at most {_MAX_FILES} files")
    for path, text in files.items():
        if len(path) > MAX_NAME_CHARS or not path.isprintable() or {"", ".", ".."} & set(path.split("/")):
            raise ProjectError(f"{source}: {path[:MAX_NAME_CHARS]!r} is not a path inside the skill's folder")
        if scrub(text) != text:
            raise ProjectError(f"{source}: {path} contains NUL or a lone surrogate")
    if sum(len(text.encode()) for text in files.values()) > MAX_BODY_BYTES:
        raise ProjectError(f"{source}: the skill's files are over {MAX_BODY_BYTES} bytes together")


def read_skill(folder: Path, warnings: list[str]) -> Skill:
    files = {}
    for count, path in enumerate(_visible_files(folder), 1):
        if count > _MAX_FILES:
            raise ProjectError(f"{folder}: a skill has at most {_MAX_FILES} files")
        relative = path.relative_to(folder).as_posix()
        if relative.lower() == MAIN_FILE.lower():
            files[MAIN_FILE] = read_text(path)
            continue
        try:
            files[relative] = read_text(path)
        except ProjectError as error:
            warnings.append(f"{error} (left out of the skill, which holds only text)")
    return Skill.from_files(files, str(folder / MAIN_FILE))


def _visible_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        yield from (path for name in names if not name.startswith(".") and (path := Path(parent, name)).is_file())

"""Skills cost the prompt a line each; the model reads the rest when it needs it."""

import posixpath
from collections.abc import Sequence

from langchain_core.tools import BaseTool, StructuredTool

from runstead.internal.v1.resolve_pb2 import ResolvedSkill

_INSTRUCTIONS = "SKILL.md"


def offer_skills(skills: Sequence[ResolvedSkill]) -> str:
    """The part of the system prompt that lists them."""
    lines = [f"- {skill.name}: {' '.join(skill.description.split())}" for skill in skills]
    return "\n".join(["You have these skills. When one fits the task, call `read_skill` and follow it.", *lines])


def skill_reader(skills: Sequence[ResolvedSkill]) -> BaseTool:
    """A tool that reads the published files, never the worker's disk."""
    folders = {skill.name: dict(skill.files) for skill in skills}

    async def read_skill(name: str, path: str = _INSTRUCTIONS) -> str:
        """Read a skill's instructions, or another of its files.

        Args:
            name: The skill's name.
            path: A file in the skill's folder.
        """
        if name not in folders:
            return f"There is no skill {name!r}. The skills are: {', '.join(folders)}."
        files, path = folders[name], posixpath.normpath(path or _INSTRUCTIONS)
        listing = f"The skill's files are: {', '.join(sorted(files))}."
        if path not in files:
            return f"There is no file {path!r}. {listing}"
        return f"{files[path]}\n\n{listing}" if path == _INSTRUCTIONS and len(files) > 1 else files[path]

    return StructuredTool.from_function(coroutine=read_skill, parse_docstring=True, metadata={"runstead_skills": True})

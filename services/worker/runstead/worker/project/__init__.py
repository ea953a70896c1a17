"""Imports the project's own code: its tools and its graphs."""

from runstead.worker.project.code import OwnGraph, ProjectCode, load_code, tool_names

__all__ = ["OwnGraph", "ProjectCode", "load_code", "tool_names"]

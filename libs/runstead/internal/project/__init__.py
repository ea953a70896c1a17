"""A project: `runstead.yaml` or `langgraph.json`, its `.env` and its skills. None of its code runs here."""

from runstead.internal.project.agents import AgentDefinition, ApprovalMode, Limits
from runstead.internal.project.documents import ProjectError
from runstead.internal.project.loading import Project, find_project, load_project
from runstead.internal.project.resources import KINDS, Access, Kind, McpServer, Model, Price
from runstead.internal.project.skills import Skill
from runstead.internal.project.store import StoreIndex, StoreSection

__all__ = [
    "KINDS",
    "Access",
    "AgentDefinition",
    "ApprovalMode",
    "Kind",
    "Limits",
    "McpServer",
    "Model",
    "Price",
    "Project",
    "ProjectError",
    "Skill",
    "StoreIndex",
    "StoreSection",
    "find_project",
    "load_project",
]

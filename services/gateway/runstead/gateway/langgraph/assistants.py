"""Assistants: named settings for an agent."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from runstead.gateway.langgraph.request import ProtocolRequest

# LangGraph's server derives a graph's default assistant from this, and clients have those ids in their settings.
_GRAPHS = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")


@dataclass(frozen=True)
class Preset:
    """What an assistant gives a run."""

    assistant_id: str
    agent: str
    config: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=lambda: {"created_by": "system"})


def default_assistant_id(agent: str) -> str:
    return str(uuid.uuid5(_GRAPHS, agent))


async def resolve_assistant(request: ProtocolRequest, assistant_id: str) -> Preset:
    return Preset(default_assistant_id(assistant_id), assistant_id)

"""The id of an agent's default assistant, which is the one that LangGraph's own server gives a graph of that name."""

import uuid

_NAMESPACE = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")


def default_assistant_id(agent: str) -> str:
    return str(uuid.uuid5(_NAMESPACE, agent))

"""Graphs and tools that are given files, and give them back."""

import base64
import hashlib
import random
from typing import Any, TypedDict

from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


@tool
def take_photo(seed: int, size: int) -> list:
    """Take a photo."""
    photo = base64.b64encode(random.Random(seed).randbytes(size)).decode()
    return [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{photo}"}}]


class Upload(TypedDict):
    file: Any
    digest: str


def _wait(state):
    interrupt("Go on?")


def _digest(state):
    return {"digest": hashlib.sha256(repr(state["file"]).encode()).hexdigest()}


digesting = StateGraph(Upload).add_sequence([_wait, _digest]).add_edge(START, "_wait").compile()

"""LangGraph's Agent Server protocol, as a second translation onto Runstead's gRPC services.

`operations.py` turns functions into routes, and `request.py` is what they call the services through. Each other module
is one area of the protocol. What the protocol calls a run is a segment here: see `segment_service.proto`.
"""

from runstead.gateway.langgraph import assistants, commands, crons, info, runs, store, threads
from runstead.gateway.langgraph.operations import PREFIX, mount
from runstead.gateway.langgraph.request import Core

# Paths are tried in this order, so `/runs/crons` is not taken for a run's id.
OPERATIONS = [route for area in (crons, runs, threads, commands, store, assistants, info) for route in area.routes]

__all__ = ["OPERATIONS", "PREFIX", "Core", "mount"]

"""Turns what a graph does into facts for the ledger, and holds it to its limits."""

from runstead.worker.graphs.recording.recorder import Recorder

__all__ = ["Recorder"]

"""What a graph remembers: its thread's checkpoints, and its org's store. run-api keeps both."""

from runstead.worker.state.checkpointer import Checkpointer
from runstead.worker.state.contents import Contents
from runstead.worker.state.store import Store

__all__ = ["Checkpointer", "Contents", "Store"]

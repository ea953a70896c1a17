"""From a published agent and the project's code to what a run executes, and the manifest that describes it."""

from runstead.worker.agents.assembly import Assembler

__all__ = ["Assembler"]

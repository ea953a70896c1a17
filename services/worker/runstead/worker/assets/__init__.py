"""What a run executes with: the project's code, an agent made from it, and the manifest that describes that agent."""

from runstead.worker.assets.assembly import Assembly, Assets

__all__ = ["Assembly", "Assets"]

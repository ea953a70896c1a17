"""What a project's tools import: `effect` marks a tool that changes the world, so that it happens at most once."""

from runstead.sdk._call import NOT_HAPPENED, Call, EffectRejected, current_call
from runstead.sdk._effect import effect

__all__ = ["NOT_HAPPENED", "Call", "EffectRejected", "current_call", "effect"]

"""The guard around every effect: intent, effect, result."""

from runstead.worker.effects.guard import EffectGuard

__all__ = ["EffectGuard"]

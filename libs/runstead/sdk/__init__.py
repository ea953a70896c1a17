"""What a project's graphs and tools import.

`effect` marks a tool that changes the world, so that it happens at most once.
`sleep` and `wait_for_signal` pause a run.
"""

from runstead.sdk._call import NOT_HAPPENED, Call, EffectRejected, current_call
from runstead.sdk._effect import effect
from runstead.sdk._wait import SignalTimeout, sleep, wait_for_signal

__all__ = [
    "NOT_HAPPENED",
    "Call",
    "EffectRejected",
    "SignalTimeout",
    "current_call",
    "effect",
    "sleep",
    "wait_for_signal",
]

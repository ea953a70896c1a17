"""A script that ends a supervisor's children if the supervisor is killed.

Each line of its input is a process group and the signal that aborts it, or 0 once the group has ended. The input
closes when the supervisor dies, however it dies. The arguments are files to remove then.
"""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

_GRACE_SECONDS = 3


def signal_group(group: int, number: int) -> bool:
    """Whether the group was still there."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
        return True
    return False


def main() -> None:
    aborts: dict[int, int] = {}
    for line in sys.stdin:
        group, number = map(int, line.split())
        if number:
            aborts[group] = number
        else:
            del aborts[group]
    for file in sys.argv[1:]:
        Path(file).unlink(missing_ok=True)
    for group, number in aborts.items():
        signal_group(group, number)
    deadline = time.monotonic() + _GRACE_SECONDS
    alive = list(aborts)
    while (alive := [group for group in alive if signal_group(group, signal.SIGCONT)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    for group in alive:
        signal_group(group, signal.SIGKILL)


if __name__ == "__main__":
    main()

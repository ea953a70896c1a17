"""Takes fencing out of a service that has this folder on its PYTHONPATH. Nothing in the package can do that."""

import sys

match sys.orig_argv[-2:]:
    case ["serve", "run-api"]:
        from runstead.run_api.commits import apply

        apply.owns_lease = lambda *_: True
    case ["serve", "worker"]:
        from runstead.worker.runtime.heartbeat import HeldLease

        HeldLease.is_live = lambda _: True

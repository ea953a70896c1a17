"""Makes a run-api that has this folder on its PYTHONPATH forget the effects that were claimed before."""

import sys

if sys.orig_argv[-2:] == ["serve", "run-api"]:
    from runstead.run_api.effects.claims import _ClaimHandler

    async def as_if_new(handler):
        return handler._about_new(former=None)

    _ClaimHandler.verdict = as_if_new

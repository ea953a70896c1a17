"""The worker of `runstead.testing`. At each call of a model and each stage of an effect, it asks the test what to do.

`runstead/testing/_script.py` answers.
"""

import dataclasses
import functools
import inspect
import os
import signal
import sys
from collections import deque
from collections.abc import Awaitable
from typing import Any

import httpx

from runstead.sdk import current_call
from runstead.sdk._guard import Request
from runstead.worker import fault_points
from runstead.worker.local import dev
from runstead.worker.local.scripted_models import script_all_models
from runstead.worker.main import main_of_child
from runstead.worker.runtime.threads import ORG
from runstead.worker.sanitize import exact_json


class _Test:
    def __init__(self, url: str) -> None:
        self._http = httpx.Client(base_url=url, trust_env=False, verify=False, timeout=None)  # it is plain HTTP
        self._awaiting_commit: deque[str] = deque()

    def ask(self, path: str, **question: Any) -> Any:
        body = exact_json({"org_id": ORG.get(), **question})
        return self._http.post(path, content=body).raise_for_status().json()

    def watch_effect(self, request: Request) -> Request:
        def before() -> None:
            self._reach("after_intent", request.name)

        def after(result: object) -> object:
            key = current_call().idempotency_key
            loses_reply = self.ask("/effect", tool=request.name, args=request.args, result=result, idempotency_key=key)
            self._reach("after_effect", request.name)
            self._awaiting_commit.append(request.name)
            if loses_reply:
                raise TimeoutError("the test has lost the reply")
            return result

        async def after_awaiting(result: Awaitable[object]) -> object:
            return after(await result)

        async def perform_async() -> object:
            before()
            result: Any = request.perform()
            return after(await result)

        def perform() -> object:
            before()
            result = request.perform()
            return after_awaiting(result) if inspect.isawaitable(result) else after(result)

        self._reach("before_intent", request.name)
        is_async = inspect.iscoroutinefunction(request.perform)
        return dataclasses.replace(request, perform=perform_async if is_async else perform)

    def watch_commits(self, point: fault_points.Point, _: str) -> None:
        while point == "after_result" and self._awaiting_commit:
            self._reach(point, self._awaiting_commit.popleft())

    def _reach(self, point: fault_points.Point, tool: str) -> None:
        if self.ask("/point", point=point, tool=tool):
            os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    test = _Test(os.environ["RUNSTEAD_TEST_URL"])
    script_all_models(functools.partial(test.ask, "/model"))
    fault_points.arm_effects(test.watch_effect)
    fault_points.arm(test.watch_commits)
    if sys.argv[1:] == ["child"]:  # a run that has lost two workers in a row has a process of its own
        main_of_child()
    else:
        dev.main(child=["runstead.worker.local.testing", "child"])


if __name__ == "__main__":
    main()

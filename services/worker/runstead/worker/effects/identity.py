"""Gives a call the same name in every attempt, so that the ledger recognises it after a pause or a crash."""

import hashlib
import json
from collections import Counter, defaultdict
from typing import Any

from langgraph.config import get_config
from langgraph.runtime import get_runtime

from runstead.internal.limits import dump_json
from runstead.sdk._tool import Request
from runstead.worker.sanitize import exact_json
from runstead.worker.state import Checkpointer


def digest(value: Any) -> bytes:
    return hashlib.sha256(dump_json(json.loads(exact_json(value)), sort_keys=True).encode()).digest()


class CallNamer:
    """A call is its task, its tool, its arguments, and how often the task has made just that call before.

    The model's id for the call is no part of it: a node that asks a model and then calls a tool gets a new id each
    time that it is run.
    """

    def __init__(self, checkpointer: Checkpointer) -> None:
        self._checkpointer = checkpointer
        self._occurrences: Counter[tuple[object, ...]] = Counter()
        self._numbers: defaultdict[tuple[str, ...], dict[tuple[str, int], int]] = defaultdict(dict)

    async def name(self, request: Request) -> str:
        """Call this in the context of the node. It returns once the checkpoints that the name stands on are saved."""
        node, configurable = get_runtime().execution_info, get_config()["configurable"]
        if node is None or configurable.get("__pregel_durability") == "exit":
            raise RuntimeError(f"{request.name} is an effect and was not called: it needs a node that is checkpointed")
        path = await self._lasting_path(request, node.checkpoint_ns, configurable["checkpoint_map"])
        call = (path, request.name, digest(request.given).hex())

        # A retry of the task counts from the start again, and so gets the numbers of its first try.
        in_this_try = (call, node.checkpoint_ns, node.node_first_attempt_time, node.node_attempt)
        self._occurrences[in_this_try] += 1
        numbers = self._numbers[call]
        number = numbers.setdefault((node.checkpoint_ns, self._occurrences[in_this_try]), len(numbers) + 1)
        return digest([*call, number]).hex()[:32]

    async def _lasting_path(self, request: Request, task: str, checkpoints: dict[str, str]) -> str:
        """What a later attempt will also see of `outer:<task id>|inner:<task id>`. Task ids derive from checkpoints."""
        path = task.split("|")
        for namespace, checkpoint_id in checkpoints.items():
            if await self._checkpointer.wait_stored({"configurable": {"checkpoint_map": {namespace: checkpoint_id}}}):
                continue
            if not namespace:
                raise RuntimeError(f"{request.name} is an effect and was not called: its graph is on another thread")
            # A subgraph that saves nothing starts afresh in each attempt. Only the names of its nodes recur.
            depth = namespace.count("|") + 1
            path[depth:] = [part.partition(":")[0] for part in path[depth:]]
            break
        return "|".join(path)

"""Takes a generated graph's thread back in time, in ways that must change no payment."""

import random
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

Run = dict[str, Any]
# Makes a request as someone with a role: a POST if it has a body, else a GET.
Send = Callable[..., Awaitable[Any]]

_MOST_DETOURS = 2
_FORKS = 2


class Branches:
    """`creation` is the request that made the first run."""

    def __init__(self, seed: int, send: Send, creation: dict[str, Any]) -> None:
        self._random = random.Random(f"branches {seed}")
        self._send = send
        self._creation = creation
        self._detours = 0
        self._forks = 0
        self.moves: list[str] = []

    async def at_pause(self, run: Run) -> Run | None:
        """Perhaps give the run up, and return one that goes on in its place, on its thread or on a copy."""
        if self._detours == _MOST_DETOURS or self._random.random() < 0.5:
            return None
        self._detours += 1
        move = self._choose("continue", "copy", "roll back")
        await self._send("user", f"/runs/{run['run_id']}/cancel", {"roll_back": False})
        thread_id = await self._copy(run) if move == "copy" else run["thread_id"]
        if move == "roll back":  # a run that is rolled back before it starts, which must leave the pause as it was
            never = await self._create(thread_id, start_at="2999-01-01T00:00:00Z")
            await self._send("user", f"/runs/{never['run_id']}/cancel", {"roll_back": True})
        return await self._create(thread_id)

    async def after_end(self, run: Run) -> Run | None:
        """Start a branch from any checkpoint of any branch so far, until there have been enough."""
        if self._forks == _FORKS:
            return None
        self._forks += 1
        thread_id = await self._copy(run) if self._choose("fork", "fork a copy") == "fork a copy" else run["thread_id"]
        states = (await self._send("user", f"/threads/{thread_id}/history?page_size=1000"))["states"]
        state = self._random.choice(states)
        self.moves[-1] += f" at step {state['metadata']['step']}"
        return await self._create(thread_id, {"checkpoint": state["checkpoint"]})

    def _choose(self, *moves: str) -> str:
        self.moves.append(self._random.choice(moves))
        return self.moves[-1]

    async def _copy(self, run: Run) -> str:
        copy = await self._send("user", f"/threads/{run['thread_id']}/copy", {})
        return str(copy["thread_id"])

    async def _create(self, thread_id: str, graph: dict[str, Any] | None = None, **more: Any) -> Run:
        body = self._creation | {"idempotency_key": str(uuid.uuid4()), "thread_id": thread_id, "input": None}
        created: Run = await self._send("user", "/runs", body | {"graph": graph or {}} | more)
        return created

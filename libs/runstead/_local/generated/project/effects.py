"""The generated graphs' effects, their factory, and the kills. This is all that they use of Runstead."""

import asyncio
import os
import signal
from pathlib import Path
from typing import Any

import httpx
from graphs import CURRENT_CALL, Builder  # type: ignore[import-not-found]  # the file beside this one
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from runstead.sdk import NOT_HAPPENED, current_call, effect
from runstead.worker import fault_points

_TIMEOUT_SECONDS = float(os.environ.get("EFFECT_SECONDS", "10"))
_provider = httpx.Client(base_url=os.environ["PROVIDER_URL"], timeout=_TIMEOUT_SECONDS, trust_env=False)
# By org, which is one run's alone: the fault point at which to die, and how often it is still to be reached.
_kills: dict[str, dict[str, Any]] = {}


def graph(config: RunnableConfig) -> Any:
    """Build the program in the run's context."""
    context = config["configurable"]
    order = context["order"]
    if context.get("kill"):
        _kills.setdefault(order, dict(context["kill"]))
    return Builder(context["program"], order, _EFFECTS, lambda **note: _post("/notes", order=order, **note)).build()


def _post(path: str, **body: object) -> Any:
    return _provider.post(path, json=body).raise_for_status().json()


def _effect(tool: str, *, sync: bool, **options: Any) -> BaseTool:
    def pay(order: str, cents: int) -> Any:
        reference = current_call().idempotency_key
        return _post("/payments", order=order, tool=tool, cents=cents, reference=reference, **CURRENT_CALL.get())

    async def apay(order: str, cents: int) -> Any:
        return await asyncio.to_thread(pay, order, cents)

    function = pay if sync else apay
    function.__name__, function.__doc__ = tool, "Pay."
    return effect(approval=lambda order, cents: cents > 10_000, timeout_seconds=_TIMEOUT_SECONDS, **options)(function)


def _find_receipt(order: str, cents: int) -> object:
    return _post("/receipts", order=order, reference=current_call().idempotency_key) or NOT_HAPPENED


def _die_when_due(point: str, org_id: str) -> None:
    if (kill := _kills.get(org_id)) and kill["point"] == point:
        kill["nth"] -= 1
        marker = Path(__file__).with_name(f"{org_id}.killed")
        if kill["nth"] == 0 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)


_OPTIONS: dict[str, dict[str, Any]] = {
    "plain": {},
    "keyed": {"key": lambda order, cents: f"{order} {cents}"},
    "idempotent": {"idempotent": True},
    "reconciled": {"reconcile": _find_receipt},
}
_EFFECTS = {
    sync: {tool: _effect(tool, sync=sync, **options) for tool, options in _OPTIONS.items()} for sync in (True, False)
}
fault_points.arm(_die_when_due)

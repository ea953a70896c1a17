"""The workload as Runstead runs it, and the variants that the scale scenarios need."""

import asyncio
import functools
from typing import Any

from bench.agents.workload import Function, refund_agent
from runstead.sdk import effect


def _order(order_id: str, **_: object) -> str:
    return order_id


def _needing_a_thread(function: Function) -> Function:
    """Waits for a free thread first, as a sync tool does."""

    @functools.wraps(function)
    async def call(*args: Any, **kwargs: Any) -> Any:
        await asyncio.to_thread(lambda: None)
        return await function(*args, **kwargs)

    return call


refund = refund_agent(as_effect=effect(key=_order, idempotent=True))
slow = refund_agent(as_effect=effect(key=_order, idempotent=True), model_seconds=5)
guarded = refund_agent(as_effect=effect(key=_order, idempotent=True, approval=True))
paced = refund_agent(as_effect=effect(key=_order, idempotent=True), model_seconds=0.5)
threaded = refund_agent(as_step=_needing_a_thread, as_effect=effect(key=_order, idempotent=True), model_seconds=0.5)

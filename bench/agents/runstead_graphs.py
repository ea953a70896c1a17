"""The workload as Runstead runs it, and the variants that the scale scenarios need."""

from bench.agents.workload import refund_agent
from runstead.sdk import effect


def _order(order_id: str, **_: object) -> str:
    return order_id


refund = refund_agent(as_effect=effect(key=_order, idempotent=True))
slow = refund_agent(as_effect=effect(key=_order, idempotent=True), model_seconds=5)
guarded = refund_agent(as_effect=effect(key=_order, idempotent=True, approval=True))
paced = refund_agent(as_effect=effect(key=_order, idempotent=True), model_seconds=0.5)

"""What a run may still spend. It is checked before each model call, so one call can overshoot."""

from decimal import Decimal

from runstead.internal.project import Limits
from runstead.internal.v1.lease_pb2 import Lease
from runstead.v1.trace_pb2 import CALL_STATUS_SUCCEEDED, ModelCall
from runstead.worker.runtime.outcomes import Failed, Stop


class Budget:
    def __init__(self, limits: Limits, lease: Lease) -> None:
        earlier = lease.usage
        self._limits = limits
        self._tokens = earlier.prompt_tokens + earlier.completion_tokens
        self._cost = Decimal(earlier.cost_usd or 0)
        self._unmetered = lease.unmetered_model
        self._unpriced = ""
        self._monthly_ceiling = Decimal("Infinity")

    def check(self, model: str, *, priced: bool, monthly_left: Decimal | None) -> None:
        max_tokens, max_cost = self._limits.max_total_tokens, self._limits.max_cost_usd
        if max_tokens is not None and self._tokens >= max_tokens:
            raise _exceeded(f"The run has used {self._tokens} tokens; max_total_tokens is {max_tokens}.")
        if max_cost is not None and self._cost >= max_cost:
            raise _exceeded(f"The run has cost {self._cost.normalize():f} USD; max_cost_usd is {max_cost}.")
        if (unpriced := self._unpriced if priced else model) and (max_cost is not None or monthly_left is not None):
            raise _exceeded(f"A cost limit applies, but {unpriced} has no price. Give it one in the project file.")
        if self._unmetered and (max_tokens is not None or max_cost is not None):
            raise _exceeded(f"The run has a budget, but {self._unmetered} did not report what it used.")
        if monthly_left is not None:
            # The last receipt may be older than this run's last call, so the run also keeps its own count.
            self._monthly_ceiling = min(self._monthly_ceiling, self._cost + monthly_left)
            if self._cost >= self._monthly_ceiling:
                raise _exceeded("The org's monthly budget is used up.")

    def spend(self, call: ModelCall) -> None:
        self._tokens += call.prompt_tokens + call.completion_tokens
        self._cost += Decimal(call.cost_usd or 0)
        if call.status == CALL_STATUS_SUCCEEDED and not call.HasField("prompt_tokens"):
            self._unmetered = call.model
        elif call.status == CALL_STATUS_SUCCEEDED and not call.HasField("cost_usd"):
            self._unpriced = f"{call.model}, at the service tier that answered,"


def _exceeded(message: str) -> Stop:
    return Stop(Failed("budget_exceeded", message))

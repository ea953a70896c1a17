"""Test an agent on the real ledger, with a scripted model. pytest's fixture `runstead` gives a `Runstead`.

def test_a_refund_survives_a_crash(runstead):
    runstead.script_model(call("refund_order", order_id="A-1001", amount_cents=4900), "Refunded.")
    runstead.kill_worker("after_effect")
    run = runstead.start("support", "Please refund A-1001.")
    assert run.status == "succeeded"
    assert len(runstead.effects("refund_order")) == 1
"""

from runstead.testing._runstead import Run, Runstead
from runstead.testing._script import Call, Effect, KillPoint, Reply, call

__all__ = ["Call", "Effect", "KillPoint", "Reply", "Run", "Runstead", "call"]

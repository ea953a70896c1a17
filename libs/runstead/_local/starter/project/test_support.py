"""Run with `pytest`. The agent, its tools and the ledger are real; the model says what the test tells it to."""

from runstead.testing import Runstead, call


def test_a_large_refund_waits_for_approval_and_survives_a_crash(runstead: Runstead, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_BOOKS", str(tmp_path / "refunds.txt"))
    runstead.script_model(
        call("lookup_order", order_id="A-1002"),
        call("refund_order", order_id="A-1002", amount_cents=24_900),
        "We have refunded your espresso machine.",
    )

    run = runstead.start("support", "My espresso machine, order A-1002, arrived broken.")

    [approval] = run.pending
    assert approval.args == {"order_id": "A-1002", "amount_cents": 24_900}
    assert runstead.effects("refund_order") == []

    runstead.kill_worker("after_effect")  # the shop has paid, and Runstead has not heard
    run.approve()

    assert run.status == "succeeded"
    assert len(runstead.effects("refund_order")) == 1

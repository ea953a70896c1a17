"""Weeks at the returns desk, with the waiting skipped. Run with `pytest`."""

from datetime import timedelta

import pytest

from runstead.testing import Runstead


def done(runstead: Runstead) -> list[str]:
    return [effect.tool for effect in runstead.effects()]


def test_a_late_parcel_gets_a_reminder_and_a_part_of_its_price(runstead: Runstead):
    run = runstead.start("returns", {"order_id": "A-1001"})
    assert [wait.name for wait in run.waits] == ["parcel:A-1001"]

    runstead.skip_time(timedelta(days=4))
    assert done(runstead) == ["send_label"]

    runstead.skip_time(timedelta(days=2))
    runstead.signal("parcel:A-1001", {"condition": "used"})

    assert run.output == {"outcome": "refunded", "refunded_cents": 3_920}
    assert done(runstead) == ["send_label", "remind_customer", "refund", "tell_shop"]


def test_the_desk_gives_up_after_two_reminders(runstead: Runstead):
    run = runstead.start("returns", {"order_id": "A-1001"})

    runstead.skip_time(timedelta(days=15))

    assert run.output == {"outcome": "never_arrived", "refunded_cents": 0}
    assert done(runstead) == ["send_label", "remind_customer", "remind_customer", "tell_shop"]


def test_a_model_reads_the_warehouses_note(runstead: Runstead):
    runstead.script_model({"condition": "damaged"})
    run = runstead.start("returns", {"order_id": "A-1001"})

    runstead.signal("parcel:A-1001", {"note": "The lid is cracked."})

    assert run.output == {"outcome": "refunded", "refunded_cents": 1_960}


def test_an_approver_may_lower_a_large_refund(runstead: Runstead):
    run = runstead.start("returns", {"order_id": "A-1002"})
    runstead.signal("parcel:A-1002", {"condition": "unopened"})
    assert run.pending[0].args["amount_cents"] == 24_900

    run.approve(args={"order_id": "A-1002", "amount_cents": 20_000})

    assert runstead.effects("tell_shop")[0].args["refunded_cents"] == 20_000


def test_a_refund_that_nobody_approves_is_declined(runstead: Runstead):
    run = runstead.start("returns", {"order_id": "A-1002"})
    runstead.signal("parcel:A-1002", {"condition": "unopened"})

    runstead.skip_time(timedelta(days=3))

    assert run.output == {"outcome": "declined", "refunded_cents": 0}
    assert runstead.effects("refund") == []


@pytest.mark.parametrize("point", ["after_intent", "after_effect"])
def test_a_crash_never_refunds_under_a_second_key(runstead: Runstead, point):
    run = runstead.start("returns", {"order_id": "A-1001"})
    runstead.kill_worker(point, "refund")

    runstead.signal("parcel:A-1001", {"condition": "unopened"})

    assert run.output == {"outcome": "refunded", "refunded_cents": 4_900}
    assert len({effect.idempotency_key for effect in runstead.effects("refund")}) == 1

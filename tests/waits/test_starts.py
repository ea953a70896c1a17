"""When a run starts: at a time, and after, instead of or in place of the other runs of its thread."""

import functools
from datetime import UTC, datetime, timedelta

from runstead.cli.runs import IfBusy
from runstead.client import IfThreadBusy
from tests.harness import together, until
from tests.waits.steps import got, make_due, program, signal, start, waits_for

NOTHING = [["sleep", 0]]
ABANDONING = {"abandons_pause": True}
FAR_OFF = "2100-01-01T00:00:00Z"


def create(user, steps=NOTHING, **fields):
    return user.create(program(steps), "waits-program", **fields)


def test_a_run_starts_no_sooner_than_asked(user):
    start_at = datetime.now(UTC) + timedelta(seconds=1)
    run_id = start(user, NOTHING, start_at=start_at.isoformat(), key="key")
    assert datetime.fromisoformat(user.reach(run_id, "succeeded")["started_at"]) >= start_at
    assert create(user, start_at=start_at.isoformat(), key="key").status_code == 200
    assert create(user, start_at=FAR_OFF, key="key").status_code == 409
    got(user, start(user, NOTHING, start_at="2020-01-01T00:00:00Z"))


def test_a_delayed_run_keeps_its_place_in_its_thread(stack, user, shop):
    first = start(user, [["signal", "a"]], thread_id="t")
    soon, late = (create(user, thread_id="t", start_at=FAR_OFF).json() for _ in range(2))
    last = start(user, NOTHING, thread_id="t")
    assert (soon["queued_behind"], soon["waits"][0]["kind"]) == (first, "timer")
    make_due(stack, soon["run_id"])
    assert waits_for(user, soon["run_id"])["attempt"] == 0
    signal(shop, "a")
    got(user, soon["run_id"])
    assert [user.run(one)["queued_behind"] for one in (late["run_id"], last)] == [None, late["run_id"]]
    assert user.cancel(late["run_id"])["attempt"] == 0
    got(user, last)


def test_a_waiting_run_is_no_part_of_the_backlog(stack, user, operator, org):
    operator.put(f"/orgs/{org}/quota", {"max_queued": 1}).raise_for_status()
    for _ in range(2):
        assert create(user, start_at=FAR_OFF).status_code == 201
        waits_for(user, start(user, [["sleep", 3600]]), None)
    assert stack.sql("SELECT FROM run_api.run_queue WHERE org_id = $1", org) == []
    assert user.read("/runs", pending=True)["runs"] == []
    got(user, start(user, NOTHING))


def test_a_busy_thread_may_refuse_a_run_or_have_its_runs_cancelled(user, auditor):
    waiting = waits_for(user, start(user, [["signal", "a"]], thread_id="t", if_thread_busy="refuse"), "a")["run_id"]
    behind = start(user, NOTHING, thread_id="t")
    refused = create(user, thread_id="t", if_thread_busy="refuse")
    assert (refused.status_code, refused.json()["code"], waiting in refused.text) == (409, "THREAD_BUSY", True)
    winner = start(user, [["signal", "b"]], thread_id="t", if_thread_busy="cancel", key="key")
    assert [(run["status"], run["attempt"]) for run in map(user.run, (waiting, behind))] == [
        ("cancelled", 1),
        ("cancelled", 0),
    ]
    assert create(user, [["signal", "b"]], thread_id="t", if_thread_busy="cancel", key="key").status_code == 200
    waits_for(user, winner, "b")


def test_a_running_run_has_stopped_before_the_one_that_cancels_it_starts(user, payments, order):
    hold = payments.hold_reply(order)
    running = start(user, [["tip", order, 5], ["signal", "a"]], thread_id="t")
    hold.wait_reached()
    winner = create(user, thread_id="t", if_thread_busy="cancel").json()
    assert winner["queued_behind"] == running
    hold.release()
    assert user.reach(winner["run_id"], "succeeded")["started_at"] >= user.reach(running, "cancelled")["finished_at"]


def test_of_creations_that_race_one_is_left(stack, user, org):
    def race(choice):
        make = functools.partial(create, user, [["signal", "a"]], thread_id=choice, if_thread_busy=choice)
        return sorted(reply.json()["run_id"] for reply in together(*[make] * 8) if reply.status_code == 201)

    [only], (*others, last) = race("refuse"), race("cancel")
    assert len([user.reach(run_id, "cancelled") for run_id in others]) == 7
    for run_id in (only, last):
        waits_for(user, run_id, "a")
    assert stack.sql("SELECT FROM run_api.run_queue WHERE org_id = $1", org) == []


def test_the_command_line_has_every_choice_for_a_busy_thread():
    assert IfBusy == IfThreadBusy


def test_a_run_that_was_queued_during_a_wait_leaves_the_approval_after_it(user, shop, approver, order):
    refund = waits_for(user, start(user, [["signal", "a"], ["tip", order, 20_000]], thread_id="t"), "a")["run_id"]
    any_news = start(user, NOTHING, thread_id="t", graph=ABANDONING)
    signal(shop, "a")
    approver.decide(refund, user.pending(refund)[0], "approve").raise_for_status()
    assert got(user, refund)[0][-1] == "paid 20000"
    got(user, any_news)


def test_a_queued_run_abandons_a_later_pause_if_nothing_was_waited_for_meanwhile(user, payments, order):
    hold = payments.hold_reply(order)
    refund = start(user, [["tip", order, 5], ["sleep", 0], ["tip", order, 20_000]], thread_id="t")
    hold.wait_reached()
    later = start(user, NOTHING, thread_id="t", graph=ABANDONING)
    hold.release()
    user.reach(refund, "cancelled")
    user.reach(later, "succeeded")


def test_neither_a_delayed_nor_a_scheduled_run_abandons_a_pause(admin, approver, order):
    refund = start(admin, [["tip", order, 20_000], ["tip", order, 30_000]], thread_id="t")
    [first] = admin.pending(refund)
    start(admin, NOTHING, thread_id="t", graph=ABANDONING, start_at=FAR_OFF)
    run = {"agent": "waits-program", "input": program(NOTHING), "thread_id": "t", "graph": ABANDONING}
    admin.put("/schedules/often", {"cron": "* * * * * *", **run}).raise_for_status()
    until(lambda: admin.read("/schedules/often")["last_run_id"])
    admin.put("/schedules/often", {"cron": "* * * * * *", "enabled": False, **run}).raise_for_status()
    approver.decide(refund, first, "approve").raise_for_status()
    assert admin.pending(refund)[0]["args"]["cents"] == 30_000
    start(admin, NOTHING, thread_id="t", graph=ABANDONING)
    assert admin.run(refund)["status"] == "cancelled"

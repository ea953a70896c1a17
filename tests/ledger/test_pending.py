"""A run with more pending calls than one reply holds."""

import json

import pytest

from runstead.client import Client
from runstead.internal.v1.commit_pb2 import RECEIPT_STATUS_COMMITTED, RECEIPT_STATUS_INVALID
from tests.ledger.puppet import PAUSED, claim, outcome


def approvals(numbers):
    return [claim(f"call {number}", cents=number, needs_approval=True) for number in numbers]


def amounts(pending):
    return [one["args"]["amount_cents"] for one in pending]


@pytest.fixture
def attempt(puppet, user, org):
    return puppet.begin(org, user.start("Hello."))


@pytest.fixture
def run_id(attempt):
    attempt.commit(claims=approvals(range(130)), ending=PAUSED)
    return attempt.fence.run_id


def test_a_run_its_event_and_a_listing_have_the_first_page_and_the_total(user, run_id):
    for view in (user.run(run_id), user.event(run_id, "run.waiting").data, *user.read("/runs")["runs"]):
        assert (len(view["pending"]), view["pending_total"]) == (100, 130)


def test_deciding_what_is_pending_until_it_is_empty_resumes_the_run(user, approver, run_id):
    run, totals = user.run(run_id), []
    while run["pending"]:
        run = approver.decide(run_id, run["pending"][0], "approve").json()
        totals.append(run["pending_total"])
    assert (run["status"], totals) == ("queued", list(range(129, -1, -1)))


def test_a_page_follows_a_question_that_has_been_settled(user, approver, run_id):
    first = user.read(f"/runs/{run_id}/pending", page_size=80)
    approver.decide(run_id, first["pending"][-1], "reject").raise_for_status()
    second = user.read(f"/runs/{run_id}/pending", page_token=first["next_page_token"])
    assert sorted(amounts(first["pending"] + second["pending"])) == list(range(130))
    assert (second["pending_total"], second["next_page_token"]) == (129, None)
    for token in ("nonsense", run_id):
        assert user.get(f"/runs/{run_id}/pending?page_token={token}").status_code == 400


def test_a_page_of_large_questions_holds_fewer(user, attempt):
    questions = [{"key": str(number), "value_json": json.dumps("x" * 600_000)} for number in range(3)]
    attempt.commit(ending={"paused": {"questions": questions}})
    page = user.read(f"/runs/{attempt.fence.run_id}/pending")
    assert (len(page["pending"]), page["pending_total"], bool(page["next_page_token"])) == (2, 3, True)


async def test_the_client_and_the_command_list_them_all(stack, user, run_id):
    async with Client(stack.address(), user.token) as client:
        assert len({pending.pending_id async for pending in client.pending(run_id)}) == 130
    listed = stack.cli("runs", "pending", run_id, "--limit", 110, "--url", user.url, "--token", user.token)
    assert (listed.stdout.count("approval: "), "20 more pending" in listed.stdout) == (110, True), listed.stderr


def test_the_question_past_the_limit_is_refused(attempt):
    for first in range(0, 10_000, 2500):
        assert attempt.commit(claims=approvals(range(first, first + 2500))).status == RECEIPT_STATUS_COMMITTED
    assert attempt.commit(claims=approvals([0])).status == RECEIPT_STATUS_COMMITTED  # asked before
    refused = attempt.commit(claims=approvals([10_000]))
    assert (refused.status, refused.error_code) == (RECEIPT_STATUS_INVALID, "too_many_pending")


def test_calls_that_wait_on_one_unknown_effect_ask_one_question(puppet, user, org, attempt):
    attempt.claim(key="order")
    waiter = puppet.begin(org, user.start("Hello."))
    calls = [claim(call_id, key="order") for call_id in ("call", "twin")]
    attempt.commit(outcome(doubt="no answer"), claims=calls, ending=PAUSED)
    waiter.commit(claims=calls, ending=PAUSED)
    assert [len(user.pending(one.fence.run_id)) for one in (attempt, waiter)] == [1, 1]

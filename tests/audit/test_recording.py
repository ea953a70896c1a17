"""Two replicas of the audit service share the stream here."""

import random

import asyncpg
import pytest

from tests.harness import fresh, until


@pytest.fixture(scope="module")
def stack(private_stack):
    with private_stack(fragments=["base"], replicas={"audit": 2, "worker": 0}) as pair:
        yield pair


async def test_two_consumers_record_each_action_once_though_one_is_killed(stack, feed):
    shuffle, orgs = random.Random(1), [fresh("org") for _ in range(3)]
    actions = [feed.action(org) for org in orgs for _ in range(400)]

    async def send_all_again():
        shuffle.shuffle(actions)
        for start in range(0, len(actions), 10):
            await feed.send(actions[start : start + 10])

    await send_all_again()
    await send_all_again()
    with stack.down("audit", replica=1):
        await send_all_again()
        feed.wait_for(actions)
    assert stack.metric("audit", "runstead_audit_actions_total", outcome="refused") == 0
    assert "Traceback" not in stack.log("audit")
    for org in orgs:
        verdict = stack.caller(org, "auditor").read("/audit/verify")
        assert (verdict["valid"], verdict["entries"]) == (True, 400)


async def test_an_id_is_unique_only_within_its_source(feed, auditor):
    first, twin = feed.action(), feed.action()
    twin.key.source, twin.key.action_id = "manifest", first.key.action_id
    await feed.send([first, first, twin])
    feed.wait_for([first, twin])
    assert [entry["source"] for entry in auditor.read("/audit")["entries"]] == ["manifest", "run-api"]


async def test_a_receipt_is_only_for_what_was_recorded(feed):
    sent, lost = feed.action(), feed.action()
    await feed.record([sent])
    assert feed.receipts([lost, sent]) == [sent.key]


async def test_a_malformed_action_is_quoted_and_holds_up_no_other(feed, auditor):
    flaws = [{"actor": "a\0b"}, {"details_json": "{"}, {"details_json": '{"n": NaN}'}, {"run_id": "x"}]
    malformed = [feed.action(**flaw) for flaw in [*flaws, {"at": {"seconds": 2**50}}]]
    good = feed.action()
    await feed.send(b"\xff not protobuf")
    await feed.send([feed.action(key={"action_id": "no key"}), *malformed, good])
    feed.wait_for([*malformed, good])
    entries = auditor.read("/audit")["entries"]
    assert [entry["action"] for entry in entries] == ["run.cancelled"] + ["audit.malformed_action"] * 5
    assert entries[-1]["details"]["cause"] == "actor contains NUL"
    assert auditor.read("/audit/verify")["valid"]


async def test_an_action_that_the_database_refuses_holds_up_no_other(stack, feed, auditor):
    stack.sql("ALTER TABLE audit.audit_logs ADD CHECK (actor <> 'unwelcome')")
    before, refused, after = feed.action(), feed.action(actor="unwelcome"), feed.action()
    await feed.send([before, refused, after])
    feed.wait_for([before, after])
    until(lambda: stack.metric("audit", "runstead_audit_actions_total", outcome="refused") == 1)
    assert not feed.receipts([refused]) and auditor.read("/audit/verify")["valid"]


@pytest.mark.parametrize(("role", "cause"), [("audit", "permission denied"), ("admin", "append-only")])
@pytest.mark.parametrize("statement", ["UPDATE {} SET actor = 'x'", "DELETE FROM {}", "TRUNCATE {}"])
def test_neither_the_service_nor_the_owner_can_change_an_entry(stack, role, cause, statement):
    with pytest.raises(asyncpg.InsufficientPrivilegeError, match=cause):
        stack.sql(statement.format("audit.audit_logs"), role=role)

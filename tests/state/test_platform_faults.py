"""The journal and the store beside faults that are not the run's own."""

import asyncio

import pytest

from runstead.internal.v1.commit_pb2 import Ending, Fact, Released
from runstead.internal.v1.effect_pb2 import VERDICT_KIND_PAUSE
from runstead.worker.runtime import journal
from runstead.worker.runtime.outcomes import Stop
from tests.ledger.puppet import claim


def step(number):
    return Fact(step={"step": number, "node": "node", "status": "CALL_STATUS_RUNNING"})


async def has_sent(run, requests):
    async with asyncio.timeout(30):
        while len(run.run_api.requests) < requests:
            await asyncio.sleep(0.01)


async def test_a_locked_run_goes_on_when_the_lock_goes(idle_stack, hold_run, org):
    run = await hold_run()
    with idle_stack.locked("agent_runs WHERE org_id = $1", org):
        ending = asyncio.create_task(run.end())
        await has_sent(run, 3)
    await ending
    assert idle_stack.caller(org, "user").run(run.lease.fence.run_id)["status"] == "succeeded"


async def test_a_refused_token_only_delays_a_commit(hold_run):
    run = await hold_run()
    accepted, run.run_api.metadata = run.run_api.metadata, (("authorization", "Bearer rolled"),)
    ending = asyncio.create_task(run.end())
    await has_sent(run, 2)
    run.run_api.metadata = accepted
    await ending
    assert run.stop.outcome is None


async def test_a_commit_that_keeps_failing_releases_the_run(idle_stack, hold_run, org, monkeypatch):
    monkeypatch.setattr(journal, "_RETRY_SECONDS", 0.2)
    run, admin = await hold_run(), idle_stack.caller(org, "admin")
    run.journal.add(step(1))
    await run.journal.commit()
    with idle_stack.failing("agent_steps", org):
        run.journal.add(step(2))
        with pytest.raises(Stop):
            await run.journal.commit()
        await run.journal.end(Ending(released=Released(reason=run.stop.outcome.reason)))
    assert admin.event(run.lease.fence.run_id, "run.requeued").data["reason"] == "platform_fault"
    assert [one["status"] for one in admin.trace(run.lease.fence.run_id)["steps"]] == ["abandoned"]


@pytest.mark.parametrize("fault", ["database", "method"])
async def test_the_store_releases_the_run_even_if_its_caller_swallows_everything(idle_stack, hold_run, org, fault):
    run = await hold_run()
    async with idle_stack.aio_channel() as channel:
        if fault == "method":
            run.run_api.store.PutItems = channel.unary_unary("/runstead.internal.v1.StoreService/Newer", lambda _: b"")
        with idle_stack.failing("store_items", org):
            [raised] = await asyncio.gather(run.store.aput(("notes",), "key", {}), return_exceptions=True)
    assert (isinstance(raised, Exception), run.stop.outcome.reason) == (False, "platform_fault")


async def test_a_wide_fan_out_is_committed_in_bounded_parts(hold_run):
    run = await hold_run()
    verdicts = await asyncio.gather(*(run.journal.claim(claim(str(n), needs_approval=True)) for n in range(450)))
    assert {verdict.kind for verdict in verdicts} == {VERDICT_KIND_PAUSE}
    assert [len(request.commits[0].claims) for request in run.run_api.requests] == [200, 200, 50]

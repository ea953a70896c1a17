"""Uses every method of the client: client.py ADDRESS ADMIN_TOKEN APPROVER_TOKEN TICKET. The ticket needs approval."""

import asyncio
import sys

from runstead.client import Client, Code, Refusal


async def main(address, admin_token, approver_token, ticket):
    async with Client(address, admin_token) as admin, Client(address, approver_token) as approver:
        run = await admin.create("support", ticket, idempotency_key="first", metadata={"desk": 7})
        assert (await admin.create("support", ticket, idempotency_key="first")).run_id == run.run_id
        [approval] = (await admin.wait(run.run_id, timeout_seconds=60)).pending
        assert (approval.kind, approval.tool) == ("approval", "refund_order")

        second = await admin.create("support", ticket, thread_id=run.thread_id)
        assert (await admin.cancel(second.run_id)).status == "cancelled"

        await approver.resume(run.run_id, approval.pending_id, "approve", comment="Fine.")
        events = [event async for event in admin.events(run.run_id)]
        assert [event.sequence for event in events] == list(range(1, len(events) + 1))
        assert events[-1].type == "run.succeeded"
        run = await admin.get(run.run_id)
        assert (run.output["text"], run.metadata, run.usage.model_calls) == ("Done.", {"desk": 7}, 2)

        trace = await admin.trace(run.run_id)
        assert [(call.name, call.status) for call in trace.tool_calls] == [("refund_order", "succeeded")]
        assert [(decision.decision, decision.comment) for decision in trace.decisions] == [("approve", "Fine.")]
        assert [listed.run_id async for listed in admin.runs(status="succeeded")] == [run.run_id]

        noting = await admin.create("notes", {"write": "a"})
        assert "custom.event" in [event.type async for event in admin.events(noting.run_id)]

        try:
            await admin.create("support", "Something else.", idempotency_key="first")
        except Refusal as refusal:
            assert refusal.code == Code.IDEMPOTENCY_CONFLICT
        else:
            raise AssertionError("a changed request was accepted under the same key")


asyncio.run(main(*sys.argv[1:]))

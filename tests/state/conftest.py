"""Plays a worker against a real run-api: its journal, checkpointer and store, without the rest of it."""

import contextlib
import secrets

import pytest

from runstead.internal.rpc.channel import one_request
from runstead.internal.v1.commit_pb2 import Ending, Fact, ManifestFact, Succeeded
from runstead.internal.v1.lease_pb2 import Fence, LeaseRunsRequest
from runstead.internal.v1.lease_pb2_grpc import LeaseServiceStub
from runstead.v1.run_service_pb2 import CreateRunRequest
from runstead.v1.run_service_pb2_grpc import RunServiceStub
from runstead.worker.journal import Journal, open_commits
from runstead.worker.link import Link
from runstead.worker.state import Checkpointer, Contents, Store
from runstead.worker.stops import LeaseLost
from tests.harness import fresh


class WatchedLink(Link):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.requests = []

    async def call(self, method, request):
        self.requests.append(request)
        return await super().call(method, request)


class Held:
    """A leased run. `link.requests` has all that it has sent since its manifest."""

    def __init__(self, link, lease, graph):
        self.link, self.lease = link, lease
        self.journal = Journal(lease.fence, open_commits(link), lambda _: None)
        self.contents = Contents(self.journal, link, lease.last_content)
        self.checkpointer = Checkpointer(self.journal, link, self.contents, lease, graph)
        self.store = Store(link, lease.fence)
        self.graph = graph and graph.copy({"checkpointer": self.checkpointer, "store": self.store})
        self.config = {"configurable": {"thread_id": lease.thread_id}, "recursion_limit": 5000}

    def invoke(self, input):
        return self.graph.ainvoke(input, self.config, durability="sync")

    def facts(self, kind):
        commits = [commit for request in self.link.requests for commit in getattr(request, "commits", ())]
        return [getattr(fact, kind) for commit in commits for fact in commit.facts if fact.HasField(kind)]

    async def end(self):
        await self.journal.end(Ending(succeeded=Succeeded(output_json="{}")))


@pytest.fixture
async def hold_run(idle_stack, org):
    """A function that creates a run and leases it."""
    held = []

    async def hold(graph=None, *, thread_id="", org=org):
        request = CreateRunRequest(
            idempotency_key=fresh("key"), agent="support", input_json='"hi"', thread_id=thread_id
        )
        created = await RunServiceStub(channel).CreateRun(request, metadata=idle_stack.caller(org, "user").metadata)
        link = WatchedLink(channel, idle_stack.credentials("worker"))
        fence = Fence(org_id=org, run_id=created.run.run_id, token=secrets.token_bytes(16))
        [lease] = (
            await link.call(one_request(LeaseServiceStub(channel).LeaseRuns), LeaseRunsRequest(runs=[fence]))
        ).leases
        held.append(run := Held(link, lease, graph))
        run.journal.add(Fact(manifest=ManifestFact(manifest_json="{}", pin={"version": 1, "shared": True})))
        await run.journal.commit()
        link.requests.clear()
        return run

    async with idle_stack.aio_channel() as channel:
        yield hold
        for run in held:
            with contextlib.suppress(LeaseLost):
                await run.end()

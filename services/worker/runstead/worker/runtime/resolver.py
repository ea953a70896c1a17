"""Asks the manifest service which version of an agent a run is to use."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import grpc

from runstead.internal.batching import Batcher
from runstead.internal.v1.dispatch_pb2 import Offer
from runstead.internal.v1.lease_pb2 import Lease
from runstead.internal.v1.resolve_pb2 import AgentRef, ResolveAgentsRequest, ResolvedAgent
from runstead.internal.v1.resolve_pb2_grpc import ResolveServiceStub
from runstead.worker.runtime.run_api import RunApi

# The newest versions of some agents, by org and slug.
Prefetched: TypeAlias = dict[tuple[str, str], asyncio.Task[ResolvedAgent]]


class Resolver:
    def __init__(self, run_api: RunApi, manifest: grpc.aio.Channel) -> None:
        self._run_api = run_api
        self._stub = ResolveServiceStub(manifest)
        self._batcher = Batcher(
            self._resolve_batch, max_items=16
        )  # an agent may be 3 MiB, and the reply must fit one message

    def prefetch(self, offers: Iterable[Offer]) -> Prefetched:
        """Look up the newest versions while the runs are being leased. A run's first attempt wants just those."""
        agents = {(offer.org_id, offer.agent) for offer in offers if offer.agent}
        return {
            (org_id, slug): asyncio.create_task(self._batcher.submit(AgentRef(org_id=org_id, slug=slug)))
            for org_id, slug in agents
        }

    async def resolve(self, lease: Lease, prefetched: Prefetched) -> ResolvedAgent:
        org_id, pin = lease.fence.org_id, lease.pin if lease.HasField("pin") else None
        if pin is None and (asked := prefetched.get((org_id, lease.agent))):
            return await asyncio.shield(asked)
        return await self._batcher.submit(AgentRef(org_id=org_id, slug=lease.agent, pin=pin))

    async def _resolve_batch(self, agents: list[AgentRef]) -> Sequence[ResolvedAgent]:
        """Most runs of a batch want the same agent, whose skills may be large."""
        keys = [agent.SerializeToString() for agent in agents]
        distinct = dict(zip(keys, agents, strict=True))
        request = ResolveAgentsRequest(agents=distinct.values())
        reply = await self._run_api.call_with_retries(self._stub.ResolveAgents, request)
        resolved = dict(zip(distinct, reply.agents, strict=True))
        return [resolved[key] for key in keys]

"""Runstead as `runstead dev` runs it: all six services on their defaults, driven through REST with signed tokens."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

from bench.agents.tickets import request
from bench.checks import require, say, until
from bench.contenders.contender import Contender
from bench.contenders.environments import ROOT, VARIABLES, version_of
from bench.contenders.site import Site
from bench.http import Http, Response, fan_out
from bench.meters import folder_bytes
from runstead._local.devstack.stack import Plan, Stack

ORG = "shop"


class Runstead(Contender):
    http: Http
    run_ids: dict[int, str]
    _stack: Stack
    _tokens: dict[tuple[str, str], dict[str, str]]

    @classmethod
    async def start(
        cls, site: Site, workers: int = 2, worker_settings: Mapping[str, str] = {}, project: str = "runstead.yaml"
    ) -> Self:
        plan = Plan(
            project=ROOT / "bench" / "agents" / project,
            data_dir=site.folder / "data",
            replicas={"worker": workers},
            env={"*": VARIABLES, "worker": worker_settings},
        )
        stack = site.enter_context(Stack(plan, say))
        info = stack.info()
        self = cls(info["pids"], await site.connect(info["database_url"]), version_of(sys.executable))
        self.http, self.run_ids, self._stack, self._tokens = Http(stack.children["gateway"][0].port), {}, stack, {}
        site.callback(self.http.close)
        return self

    @property
    def url(self) -> str:
        return self._stack.gateway_urls[0]

    def bearer(self, role: str = "user", org: str = ORG) -> dict[str, str]:
        if (role, org) not in self._tokens:
            self._tokens[role, org] = {"Authorization": f"Bearer {self._stack.data_dir.token(org, role, [role])}"}
        return self._tokens[role, org]

    async def get(self, path: str, role: str = "user", org: str = ORG) -> Any:
        return (await self.http.request("GET", path, self.bearer(role, org))).json()

    async def post(self, path: str, document: object = None, role: str = "user", org: str = ORG) -> Any:
        return (await self.http.request("POST", path, self.bearer(role, org), document)).json()

    async def try_create(self, ticket: int, agent: str = "refund", org: str = ORG, lookups: int = 1) -> Response:
        headers = {**self.bearer(org=org), "Idempotency-Key": f"ticket-{ticket}"}
        return await self.http.request("POST", "/runs", headers, {"agent": agent, "input": request(ticket, lookups)})

    async def create(self, ticket: int, agent: str = "refund", org: str = ORG, lookups: int = 1) -> None:
        self.run_ids[ticket] = (await self.try_create(ticket, agent, org, lookups)).json()["run_id"]

    async def submit(self, tickets: Sequence[int], agent: str = "refund", org: str = ORG, lookups: int = 1) -> None:
        await fan_out(partial(self.create, agent=agent, org=org, lookups=lookups), tickets)

    async def have_ended(self, tickets: Sequence[int], org: str = ORG) -> bool:
        """A run that waits for a person has ended too, as far as the workers are concerned."""
        return not await self.database.fetchval(
            "SELECT true FROM run_api.agent_runs"
            " WHERE org_id = $1 AND run_id = ANY($2) AND status IN ('queued', 'running') LIMIT 1",
            org,
            [self.run_ids[ticket] for ticket in tickets],
        )

    async def run(self, tickets: Sequence[int]) -> None:
        """A batch is done only when its refunds are in the audit log too."""
        await super().run(tickets)
        await until("the audit log", partial(self._are_audited, tickets), every=0.02)

    async def replies(self, tickets: Sequence[int]) -> list[str]:
        async def read(ticket: int) -> str:
            run = await self.get(f"/runs/{self.run_ids[ticket]}")
            whole = run["status"] == "succeeded" and run["manifest_fingerprint"] and run["usage"]["model_calls"] >= 3
            return str(run["output"]["text"] if whole else run)

        return await fan_out(read, tickets)

    async def check(self, tickets: Sequence[int]) -> None:
        await super().check(tickets)
        await until("one audited refund for each run", partial(self._are_audited, tickets), within=30)
        self.require_no_restart()

    def accept_restarts(self) -> None:
        """For a scenario that has killed processes on purpose. Any that dies from now on still spoils it."""
        self.processes = self._stack.info()["pids"]

    def require_no_restart(self) -> None:
        require(self._stack.info()["pids"] == self.processes, "a process died and was started again")

    async def stored_bytes(self) -> dict[str, float]:
        return {**await super().stored_bytes(), "nats": folder_bytes(self._stack.data_dir.path / "nats")}

    async def _are_audited(self, tickets: Sequence[int]) -> bool:
        entries = await self.database.fetchval(
            "SELECT count(*) FROM audit.audit_logs"
            " WHERE org_id = $1 AND run_id = ANY($2) AND action = 'effect.succeeded'",
            ORG,
            [self.run_ids[ticket] for ticket in tickets],
        )
        return bool(entries == len(tickets))

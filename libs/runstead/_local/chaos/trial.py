"""Plays a scenario on a stack of its own."""

import asyncio
import functools
import shutil
import signal
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import httpx

from runstead._local.chaos.evidence import Evidence, read_ledgers
from runstead._local.chaos.outside import SlowPayments, play_ticket
from runstead._local.chaos.people import People, Testimony
from runstead._local.chaos.scenario import LEASE_SECONDS, Fault, Scenario, Ticket
from runstead._local.devstack import StackError
from runstead._local.devstack.child import Child
from runstead._local.devstack.programs import Say
from runstead._local.devstack.stack import Plan, Stack
from runstead._local.generated.provider import Provider
from runstead._local.generated.trial import PROJECT as GENERATED_PROJECT
from runstead._local.standins.model import ScriptedModel

_PROJECT = Path(__file__).with_name("project")
_MOST_OPEN_TICKETS = 100
_RESTART_SECONDS = 120


def play(scenario: Scenario, home: Path, say: Say, env: Mapping[str, str] = {}) -> Evidence:
    """`env` is added to every service's variables."""
    with ScriptedModel(play_ticket) as model, SlowPayments(scenario.seed) as payments, Provider(0.5) as provider:
        shutil.copytree(GENERATED_PROJECT, home, dirs_exist_ok=True)
        project = home / "runstead.yaml"
        project.write_text((_PROJECT / project.name).read_text().replace("$MODEL_URL", model.base_url))
        shutil.copy(_PROJECT / "tools.py", home)
        variables = {
            "RUNSTEAD_LEASE_SECONDS": str(LEASE_SECONDS),
            "PAYMENTS_URL": payments.url,
            "PROVIDER_URL": provider.url,
            **env,
        }
        with Stack(Plan(project, home / "data", 0, scenario.replicas, {"*": variables}, grace_seconds=3)) as stack:
            # Not uvloop: on it, httpx raises `AttributeError` for a connection that is reset as it opens.
            return asyncio.run(_Trial(scenario, stack, payments, provider, say).run())


class _Trial:
    def __init__(self, scenario: Scenario, stack: Stack, payments: SlowPayments, provider: Provider, say: Say) -> None:
        self._scenario = scenario
        self._stack = stack
        self._payments = payments
        self._provider = provider
        self._say = say
        self._started = time.monotonic()
        self._desks = asyncio.Semaphore(_MOST_OPEN_TICKETS)
        self._victims: defaultdict[Child, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sent_tickets = self._closed_tickets = 0
        self._given_up = False
        self._struck: list[Fault] = []

    async def run(self) -> Evidence:
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        async with httpx.AsyncClient(timeout=10, limits=limits, trust_env=False) as http:
            people = People(self._stack, http, self._payments, self._provider)
            testimonies, _ = await asyncio.gather(
                asyncio.gather(*(self._send(people, ticket) for ticket in self._scenario.tickets)),
                asyncio.gather(*map(self._strike, self._scenario.faults)),
            )
            seconds = self._elapsed()
            await self._recovered(self._stack.children["postgres"][0])
            ledgers = await read_ledgers(self._stack.wiring["ADMIN_DATABASE_URL"])
            orgs = {ticket.org_id for ticket in self._scenario.tickets}
            chains = {org_id: await people.chain_is_valid(org_id) for org_id in orgs}
        sent = [testimony for testimony in testimonies if testimony]
        return Evidence(sent, self._payments.books(), ledgers, chains, self._struck, seconds)

    async def _send(self, people: People, ticket: Ticket) -> Testimony | None:
        """Once one ticket has gone wrong the trial has failed, and the rest would only make it take longer."""
        await asyncio.sleep(ticket.at_seconds - self._elapsed())
        async with self._desks:
            self._sent_tickets += 1
            if self._given_up:
                return None
            testimony = await people.see_through(ticket, self._scenario.patience_seconds)
        self._closed_tickets += 1
        self._given_up |= testimony.surprise is not None
        return testimony

    async def _strike(self, fault: Fault) -> None:
        """Faults overlap, but one waits until its own victim is over the last, or it would hit nothing."""
        await asyncio.sleep(fault.at_seconds - self._elapsed())
        # On a machine that falls behind, the faults must not be over while most runs are yet to come.
        earlier_tickets = sum(ticket.at_seconds <= fault.at_seconds for ticket in self._scenario.tickets)
        while self._sent_tickets < earlier_tickets:
            await asyncio.sleep(0.25)
        victim = self._stack.children[fault.kind][fault.replica]
        async with self._victims[victim]:
            await self._recovered(victim)
            if self._given_up:
                return
            pid = victim.pid
            hit = functools.partial(victim.signal, signal.SIGKILL if fault.action == "kill" else signal.SIGSTOP)
            await asyncio.to_thread(self._payments.in_mid_refund, hit, fault.aim_seconds)
            self._note(fault, victim)
            while fault.action == "kill" and victim.pid == pid:
                await asyncio.sleep(0.05)
            await asyncio.sleep(fault.freeze_seconds)
            victim.signal(signal.SIGCONT)

    def _note(self, fault: Fault, victim: Child) -> None:
        self._struck.append(fault)
        how_long = f" for {fault.freeze_seconds:.1f} s" if fault.action == "freeze" else ""
        progress = f"{self._closed_tickets}/{len(self._scenario.tickets)} runs ended"
        self._say(f"{self._elapsed():6.1f} s  {progress:>22}  {fault.action} {victim.name}{how_long}")

    async def _recovered(self, child: Child) -> None:
        deadline = time.monotonic() + _RESTART_SECONDS
        while not await asyncio.to_thread(child.is_ready):
            if time.monotonic() > deadline:
                raise StackError(f"{child.name} did not recover in {_RESTART_SECONDS} s; see {child.log}")
            await asyncio.sleep(0.2)

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

"""Carries out a scenario's faults, on the trial's own processes and proxies."""

import asyncio
import contextlib
import functools
import resource
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import psutil

from runstead._local.chaos.outside import SlowPayments
from runstead._local.chaos.scenario import LINK_ACTIONS, Fault
from runstead._local.devstack import StackError
from runstead._local.devstack.child import Child
from runstead._local.devstack.programs import Say, unprivileged
from runstead._local.devstack.stack import SERVICES, Stack
from runstead._local.devstack.standby import Standby

_RESTART_SECONDS = 120


@dataclass
class Strike:
    """A fault as it happened. It ends when its victim is ready again. Times are Unix times, like the database's."""

    fault: Fault
    pid: int | None
    began_at: float
    ended_at: float = float("inf")


class Faults:
    def __init__(self, stack: Stack, payments: SlowPayments, say: Say, given_up: asyncio.Event) -> None:
        self.strikes: list[Strike] = []
        self._stack = stack
        self._payments = payments
        self._say = say
        self._given_up = given_up
        self._turns: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def strike(self, fault: Fault) -> None:
        """Faults overlap, but one waits until its own victim is over the last, or it would hit nothing."""
        async with self._turns[fault.kind, fault.replica, fault.action in LINK_ACTIONS]:
            if self._given_up.is_set():
                return
            await self._recovered(fault)
            match fault.action:
                case "kill" | "freeze":
                    strike = await self._signal(fault)
                case "cut" | "delay" | "silence":
                    strike = await self._disturb_links(fault)
                case "fill disk":
                    strike = await self._fill_disk(fault)
                case "fail over":
                    strike = await self._fail_over(fault)
            await self._recovered(fault)
            strike.ended_at = time.time()

    async def _signal(self, fault: Fault) -> Strike:
        victim = self._victim(fault)

        def hit() -> Strike:
            strike = self._begin(fault)
            victim.signal(signal.SIGKILL if fault.action == "kill" else signal.SIGSTOP)
            return strike

        strike = await asyncio.to_thread(self._payments.in_mid_refund, hit, fault.aim_seconds)
        while fault.action == "kill" and victim.pid == strike.pid:
            await asyncio.sleep(0.05)
        await asyncio.sleep(fault.seconds)
        victim.signal(signal.SIGCONT)
        return strike

    async def _disturb_links(self, fault: Fault) -> Strike:
        proxies = self._stack.links.find(self._victim(fault), fault.callee)
        strike = self._begin(fault)
        for proxy in proxies:
            proxy.delay_seconds = fault.delay_seconds
            if fault.action == "cut":
                proxy.cut(new_too=True)
            elif fault.action == "silence":
                proxy.silence()
        await asyncio.sleep(fault.seconds)
        for proxy in proxies:
            if fault.action == "silence":
                proxy.cut()  # or the server's ends would pile up, which TCP's keep-alive prevents on a real network
            proxy.heal()
        return strike

    async def _fill_disk(self, fault: Fault) -> Strike:
        """PostgreSQL stops when it cannot write its log of changes, and is not restarted until there is room."""
        children = [child for kind in ("postgres", *SERVICES) for child in self._stack.children[kind]]
        with self._stack.supervisor.held([self._stack.postgres]):
            strike = self._begin(fault)
            await asyncio.to_thread(_limit_file_size, children, 0)
            await asyncio.sleep(fault.seconds)
            await asyncio.to_thread(_limit_file_size, children, resource.getrlimit(resource.RLIMIT_FSIZE)[0])
        return strike

    async def _fail_over(self, fault: Fault) -> Strike:
        standby = await asyncio.to_thread(Standby, self._stack)
        await asyncio.to_thread(standby.make_synchronous)
        strike = self._begin(fault)
        await asyncio.to_thread(standby.fail_over, fault.seconds)
        return strike

    def _victim(self, fault: Fault) -> Child:
        return self._stack.children[fault.kind][fault.replica]

    def _begin(self, fault: Fault) -> Strike:
        victim = self._victim(fault)
        links = f" to {fault.callee or 'everything'}" if fault.action in LINK_ACTIONS else ""
        how_long = f" for {fault.seconds:.1f} s" if fault.seconds else ""
        self._say(f"{fault.action}: {victim.name}{links}{how_long}")
        self.strikes.append(strike := Strike(fault, victim.pid, time.time()))
        return strike

    async def _recovered(self, fault: Fault) -> None:
        victim = self._victim(fault)
        # After one of its processes has crashed, PostgreSQL calls itself ready all through its recovery.
        answers = functools.partial(self._stack.postgres.finds, "true")
        is_ready: Callable[[], bool] = answers if fault.kind == "postgres" else victim.is_ready
        deadline = time.monotonic() + _RESTART_SECONDS
        while not await asyncio.to_thread(is_ready):
            if time.monotonic() > deadline:
                raise StackError(f"{victim.name} did not recover in {_RESTART_SECONDS} s; see {victim.log}")
            await asyncio.sleep(0.25)


def _limit_file_size(children: Iterable[Child], size: int) -> None:
    """Under a limit of 0, each write to a file fails. That fills no real disk, and a process's own user may set it."""
    for child in children:
        account = unprivileged() if child.kind == "postgres" else {}
        for pid in _family(child):
            # It fails for a process that has ended meanwhile.
            subprocess.run(["prlimit", f"--pid={pid}", f"--fsize={size}:"], capture_output=True, cwd="/", **account)


def _family(child: Child) -> Iterator[int]:
    """Its descendants are listed only after it has been dealt with, so later ones inherit the change."""
    if pid := child.pid:
        yield pid
        with contextlib.suppress(psutil.NoSuchProcess):
            yield from [process.pid for process in psutil.Process(pid).children(recursive=True)]

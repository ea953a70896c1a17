"""What the load generator needs of a contender, and the one way in which it drives them all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Self

from bench.agents.tickets import right_reply
from bench.checks import require, until
from bench.contenders.site import Database, Site
from bench.meters import Groups

_TABLE_BYTES = """
    SELECT schemaname || '.' || relname, pg_total_relation_size(relid) FROM pg_stat_user_tables
"""


class Contender(ABC):
    """`queues` says that `submit` returns before the runs have ended."""

    queues = True

    def __init__(self, processes: Groups, database: Database, python: str) -> None:
        self.processes = processes
        self.database = database
        self.python = python
        self.issued = 0

    @classmethod
    @abstractmethod
    async def start(cls, site: Site) -> Self: ...

    @abstractmethod
    async def submit(self, tickets: Sequence[int]) -> None: ...

    @abstractmethod
    async def have_ended(self, tickets: Sequence[int]) -> bool:
        """Asks PostgreSQL, since some contenders' own ways of waiting poll slowly."""

    @abstractmethod
    async def replies(self, tickets: Sequence[int]) -> list[str]:
        """Each run's last message, read the way a user would."""

    def tickets(self, count: int) -> range:
        self.issued += count
        return range(self.issued - count, self.issued)

    async def wait(self, tickets: Sequence[int]) -> None:
        """Watches the newest run first, so that a large batch is as cheap to watch as a small one."""
        if len(tickets) > 1:
            await until("the last run to end", partial(self.have_ended, tickets[-1:]), every=0.02)
        await until("the runs to end", partial(self.have_ended, tickets), every=0.002 if len(tickets) == 1 else 0.02)

    async def run(self, tickets: Sequence[int]) -> None:
        await self.submit(tickets)
        await self.wait(tickets)

    async def check(self, tickets: Sequence[int]) -> None:
        for ticket, reply in zip(tickets, await self.replies(tickets), strict=True):
            require(reply == right_reply(ticket), f"ticket {ticket} ended with {reply!r}")

    async def stored_bytes(self) -> dict[str, float]:
        """By table, with indexes, TOAST and dead rows."""
        return {row[0]: row[1] for row in await self.database.fetch(_TABLE_BYTES)}

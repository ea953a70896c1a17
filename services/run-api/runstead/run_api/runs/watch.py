"""Follows a run's events. Every event is read from the table, so a live stream and a replay cannot differ."""

import time
from collections.abc import AsyncGenerator, Sequence

from prometheus_client import Gauge
from sqlalchemy import select

from runstead.internal.identity import Caller
from runstead.internal.limits import MAX_PAGE_BYTES, invalid
from runstead.internal.notifier import is_set_within
from runstead.internal.postgres import Query, Row, Transaction
from runstead.internal.refusals import Code, Refusal
from runstead.internal.shares import Shares
from runstead.internal.state.showing import to_text
from runstead.internal.v1.segment_pb2 import PackedStream
from runstead.run_api.checkpoints.showing import ThreadContents
from runstead.run_api.ledger import Ledger, RunKey
from runstead.run_api.ledger.events import LAST_SEQUENCE, STREAMED, event_from, read_events
from runstead.run_api.ledger.tables import agent_runs, of_run
from runstead.run_api.runs.access import may_read, no_such_run
from runstead.run_api.runs.concurrency import ConcurrencyLimit
from runstead.v1.event_pb2 import Event
from runstead.v1.run_service_pb2 import WatchRunResponse

_POSITION = Query(
    select(
        *agent_runs.c["created_by", "thread_key"],
        LAST_SEQUENCE,
        agent_runs.c.finished_at.is_not(None).label("has_ended"),
    ).where(of_run(agent_runs))
)

_OPEN_STREAMS = Gauge("runstead_open_streams", "Event streams that this replica is serving.")


class Streams:
    def __init__(self, ledger: Ledger, max_per_org: int) -> None:
        self._ledger = ledger
        self._limit = ConcurrencyLimit("streams", max_per_org)
        # Thousands of streams that reconnect at once wait here, and not ahead of their orgs' other requests.
        self._reading = Shares("stream reads", 4, wait_seconds=None)

    async def watch(self, caller: Caller, key: RunKey, after: int) -> AsyncGenerator[WatchRunResponse]:
        if after < 0:
            raise invalid("after must not be negative")
        followers, is_first = self._ledger.hints.followers, True
        contents: dict[str, ThreadContents] = {}  # of the run's thread, once its key is known
        with self._limit.take(caller.org_id), _OPEN_STREAMS.track_inprogress(), followers.follow(key) as follower:
            while True:
                follower.changed.clear()
                page, follower.seen = await self._read(caller, key, after, contents)
                if page.events or page.ended or is_first:
                    yield page
                if page.ended:
                    return
                is_first, after = False, page.events[-1].sequence if page.events else after
                if after >= follower.seen and not followers.closed:
                    await is_set_within(follower.changed, caller.expires_at - time.time())
                if followers.closed:
                    raise Refusal(Code.UNAVAILABLE, "this replica is stopping")
                if time.time() >= caller.expires_at:
                    raise Refusal(Code.UNAUTHENTICATED, "the token has expired")

    async def _read(
        self, caller: Caller, key: RunKey, after: int, contents: dict[str, ThreadContents]
    ) -> tuple[WatchRunResponse, int]:
        async with self._reading.take(key.org_id), self._ledger.database.transaction(key.org_id) as transaction:
            run = await transaction.first(_POSITION, **key._asdict())
            if run is None or not may_read(caller, run["created_by"]):
                raise no_such_run()
            rows = await read_events(transaction, key, after) if run["last_sequence"] > after else []
            known = contents.setdefault(run["thread_key"], ThreadContents(key.org_id, run["thread_key"]))
            events = await _unpack(transaction, rows, known)
        ended = run["has_ended"] and (not events or events[-1].sequence == run["last_sequence"])
        return WatchRunResponse(events=events, ended=ended), run["last_sequence"]


async def _unpack(transaction: Transaction, rows: Sequence[Row], contents: ThreadContents) -> list[Event]:
    """As many as fit a page. A short row can stand for the graph's whole state."""
    events, room = [], MAX_PAGE_BYTES
    for row in rows:
        events.append(event := event_from(row))
        if row["type"] == STREAMED:
            parts = PackedStream.FromString(row["data"]).parts
            await contents.load(transaction, [part.data for part in parts])
            for part in parts:
                text = to_text(contents.value(part.data))
                event.graph_streamed.parts.add(mode=part.mode, namespace=part.namespace, data_json=text)
                room -= len(text)
        if room <= 0:
            break
    return events

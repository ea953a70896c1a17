"""The rows of `run_events`."""

from datetime import datetime

from google.protobuf.message import Message

from runstead.internal.limits import MAX_BODY_BYTES
from runstead.internal.postgres import Query, Row, Transaction, insert
from runstead.run_api.ledger.rows import RunKey
from runstead.v1.event_pb2 import Event

_FIELDS = {field.name.replace("_", ".", 1): field for field in Event.DESCRIPTOR.oneofs_by_name["data"].fields}
_TYPES = {field.message_type: type_ for type_, field in _FIELDS.items()}

# For a query on `agent_runs AS run`.
LAST_SEQUENCE = """(
    SELECT coalesce(max(sequence), 0) FROM run_events WHERE (org_id, run_id) = (run.org_id, run.run_id)
) AS last_sequence"""

_INSERT = insert(
    "run_events",
    {"org_id": "text", "run_id": "uuid", "sequence": "int", "at": "timestamptz", "type": "text", "data": "bytea"},
)

_PAGE = Query("""
    SELECT * FROM (
        SELECT sequence, at, type, data, sum(length(data)) OVER (ORDER BY sequence) - length(data) AS bytes_before
        FROM run_events WHERE org_id = :org_id AND run_id = :run_id AND sequence > :after
        ORDER BY sequence LIMIT 500
    ) AS page WHERE bytes_before < :bytes
""")


def add_event(transaction: Transaction, key: RunKey, sequence: int, at: datetime, data: Message) -> None:
    transaction.defer(
        _INSERT,
        org_id=key.org_id,
        run_id=key.run_id,
        sequence=sequence,
        at=at,
        type=_TYPES[data.DESCRIPTOR],  # type: ignore[index]
        data=data.SerializeToString(),
    )


async def read_events(transaction: Transaction, key: RunKey, after: int) -> list[Event]:
    """The next page of events: at least one, if there are any."""
    rows = await transaction.fetch(_PAGE, **key._asdict(), after=after, bytes=MAX_BODY_BYTES)
    return [_event(row) for row in rows]


def _event(row: Row) -> Event:
    event = Event(sequence=row["sequence"], type=row["type"], at=row["at"])
    if field := _FIELDS.get(row["type"]):  # a newer replica may have written a type that this one does not know
        data = getattr(event, field.name)
        data.SetInParent()
        data.MergeFromString(row["data"])
    return event

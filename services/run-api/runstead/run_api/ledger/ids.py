"""Run ids are UUIDv7, so their order is the order of creation and a range of time is a range of ids."""

import secrets
import uuid
from datetime import UTC, datetime, timedelta

from runstead.internal.limits import check_text
from runstead.internal.refusals import Code, Refusal

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_VERSION_AND_VARIANT = 0x7 << 76 | 0b10 << 62
_RANDOM_BITS = 52


def first_id_at(time: datetime) -> uuid.UUID:
    milliseconds, microseconds = divmod(max((time - _EPOCH) // timedelta(microseconds=1), 0), 1000)
    return uuid.UUID(int=milliseconds << 80 | microseconds << 64 | _VERSION_AND_VARIANT)


def time_of_id(run_id: str) -> datetime:
    number = uuid.UUID(run_id).int
    return _EPOCH + timedelta(milliseconds=number >> 80, microseconds=number >> 64 & 0xFFF)


def new_run_id(time: datetime, place_in_batch: int, after: str | None) -> str:
    """`after` is the newest run of the same thread, which keeps its place even if the clock has been set back."""
    number = first_id_at(time).int | place_in_batch << _RANDOM_BITS | secrets.randbits(_RANDOM_BITS)
    return str(uuid.UUID(int=max(number, uuid.UUID(after).int + 1) if after else number))


def parse_id(field: str, text: str, missing: Code) -> str:
    """What is not a UUID names nothing."""
    try:
        return str(uuid.UUID(check_text(field, text, required=True)))
    except ValueError:
        raise Refusal(missing, f"there is nothing with that {field}") from None

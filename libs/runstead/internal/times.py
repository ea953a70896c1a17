"""The `since` and `until` of a request."""

from datetime import UTC, datetime
from typing import Any

from runstead.internal.limits import invalid


def time_range(request: Any) -> tuple[datetime, datetime]:
    """An end that is not set is as far away as time goes."""

    def read(field: str, default: datetime) -> datetime:
        try:
            return getattr(request, field).ToDatetime(UTC) if request.HasField(field) else default
        except (ValueError, OverflowError):
            raise invalid(f"{field} is not a valid time") from None

    return read("since", datetime.min.replace(tzinfo=UTC)), read("until", datetime.max.replace(tzinfo=UTC))

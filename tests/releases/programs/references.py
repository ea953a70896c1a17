"""Values that have no plain JSON form, for effects' arguments and business keys."""

from datetime import UTC, date, datetime
from decimal import Decimal

from pydantic import BaseModel, SecretStr


class Invoice(BaseModel):
    total: Decimal
    due: date


# By name: the type that the tool declares, and the value that it is given.
REFERENCES = {
    "text": (str, "Zoë's ticket"),
    "decimal": (Decimal, Decimal("10.50")),
    "decimal_text": (Decimal, "1E+2"),
    "float": (float, 0.1),
    "whole_float": (float, 10.0),
    "date": (date, date(2030, 1, 2)),
    "datetime": (datetime, datetime(2030, 1, 2, 3, 4, tzinfo=UTC)),
    "secret": (SecretStr, SecretStr("4242-4242")),
    "bytes": (bytes, b"ticket"),
    "binary": (bytes, b"\xff\xfe"),
    "model": (Invoice, Invoice(total=Decimal("10.50"), due=date(2030, 1, 2))),
}

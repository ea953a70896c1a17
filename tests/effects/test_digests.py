import dataclasses
import enum
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretBytes, SecretStr

from runstead.worker.effects.digests import exact_digest


class Card(BaseModel):
    number: str = Field(exclude=True)


@dataclasses.dataclass
class Account:
    number: str


class Masked:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return "***"


class Side(enum.Enum):
    LEFT = "a"
    RIGHT = "b"


NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
# The values of one row are the same, and those of different rows are not.
ROWS = [
    [10, 10.0, Decimal("10.0"), Decimal("10.00"), Decimal("1E1"), Fraction(10)],
    [0.1, Decimal("0.10"), Fraction(1, 10)],
    [0, -0.0, Decimal("0.00")],
    [10**40 + 1, Decimal(f"{10**40 + 1}.0")],
    [NOON, NOON.astimezone(timezone(timedelta(hours=2)))],
    [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}],
    [["a"], ("a",)],
    [Masked("a"), Masked("a")],
    *(
        [one]
        for one in (10**40, 1, True, None, "10", "10.0", "a", "null", b"a", b"\xff", b"\xfe", {"a"}, Fraction(1, 3))
    ),
    *(
        [one]
        for one in ({1: "a"}, {"1": "a"}, ["bytes", "61"], NOON.replace(tzinfo=None), date(2026, 1, 1), "2026-01-01")
    ),
    *([kind(text)] for kind in (SecretStr, Path, Account, Side, lambda text: Card(number=text)) for text in "ab"),
    *([one] for one in (SecretBytes(b"a"), Masked("b"), {"number": "a"}, UUID(int=1), str(UUID(int=1)))),
]


def test_different_values_never_collide_and_equal_ones_always_do():
    digests = [{exact_digest(value) for value in row} for row in ROWS]
    assert [len(row) for row in digests] == [1] * len(ROWS)
    assert len(set().union(*digests)) == len(ROWS)


_LEAVES = st.sampled_from([None, "", "0", "a", b"", b"a", 0, 2, Decimal("2.0"), Decimal("2.5"), 2.5])
_VALUES = st.recursive(
    _LEAVES, lambda one: st.lists(one, max_size=2) | st.dictionaries(_LEAVES, one, max_size=2), max_leaves=3
)


@given(st.lists(_VALUES, min_size=10, max_size=10))
@settings(derandomize=True, max_examples=100, deadline=None)
def test_two_values_share_a_digest_just_if_they_are_equal(values):
    assert all((exact_digest(a) == exact_digest(b)) == (a == b) for a in values for b in values)


@pytest.mark.parametrize(
    ("value", "start"),
    [
        ({"order": "A-1", "cents": Decimal("5.50")}, "2a0e73987eb14f25"),
        ([SecretStr("a"), b"\xff", NOON], "0fc115f8f4166e3f"),
    ],
)
def test_a_digest_never_changes_since_the_ledger_keeps_it(value, start):
    assert exact_digest(value).hex().startswith(start)

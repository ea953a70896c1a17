"""Stored values as callers see them, read without their classes."""

import dataclasses
import enum
import json
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PosixPath

import numpy
import pytest
from pydantic import BaseModel, SecretStr

from runstead.internal.state.showing import Shown, to_text
from runstead.worker.graphs.state.values import Packer


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Box:
    value: int


class Order(BaseModel):
    colour: Colour
    token: SecretStr


GRID = numpy.arange(24, dtype="float32").reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (Order(colour=Colour.RED, token="hunter2"), {"colour": "red", "token": "**********"}),
        (Box(1), {"value": 1}),
        ({1: (2,), "é": {3}}, {"1": [2], "é": [3]}),
        ([2**80, float("nan"), b"\xff"], [2**80, None, "/w=="]),
        (datetime(2030, 1, 31, 9, tzinfo=UTC), "2030-01-31T09:00:00+00:00"),
        ([date(2030, 1, 31), time(9, 30), timedelta(minutes=1)], ["2030-01-31", "09:30:00", 60]),
        ([Decimal("19.90"), uuid.UUID(int=1), PosixPath("/a/b")], ["19.90", str(uuid.UUID(int=1)), "/a/b"]),
        ([GRID, numpy.asfortranarray(GRID), numpy.int64(3)], [GRID.tolist(), GRID.tolist(), 3]),
    ],
)
def test_a_value_is_shown_as_json(value, shown):
    assert json.loads(to_text(Shown({}).value(Packer().pack(value)))) == shown

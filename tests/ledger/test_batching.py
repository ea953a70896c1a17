"""The thresholds by which a `Batcher` goes."""

import asyncio

import pytest

from runstead.internal.batching import Batcher
from runstead.internal.refusals import Code, Refusal

FOR_EVER = 3600


def recording(**thresholds):
    batches = []

    async def process(items):
        batches.append(items)
        return [ValueError(item) if item == "bad" else item for item in items]

    return Batcher(process, **thresholds), batches


async def submit(batcher, *items, size_bytes=0):
    submitted = [batcher.submit(item, size_bytes) for item in items]
    return await asyncio.wait_for(asyncio.gather(*submitted, return_exceptions=True), 5)


async def test_small_batches_never_linger():
    batcher, batches = recording(linger_seconds=FOR_EVER)
    await submit(batcher, 1, 2, 3)
    await submit(batcher, 4)
    assert batches == [[1, 2, 3], [4]]


async def test_after_a_batch_of_four_the_next_gathers_until_it_is_full():
    batcher, batches = recording(linger_seconds=FOR_EVER, max_items=4)
    await submit(batcher, 1, 2, 3, 4)
    early = asyncio.create_task(batcher.submit(5))
    assert not (await asyncio.wait([early], timeout=0.05))[0]
    await submit(batcher, 6, 7, 8)
    assert batches == [[1, 2, 3, 4], [5, 6, 7, 8]]


async def test_a_batch_that_does_not_fill_goes_when_its_time_is_up():
    batcher, _ = recording(linger_seconds=0.01)
    await submit(batcher, 1, 2, 3, 4)
    assert await submit(batcher, 5) == [5]


@pytest.mark.parametrize(("mebibytes", "expected"), [(2, [[1, 2], [3]]), (5, [[1], [2], [3]])])
async def test_a_batch_has_4_mib_or_one_item(mebibytes, expected):
    batcher, batches = recording()
    await submit(batcher, 1, 2, 3, size_bytes=mebibytes << 20)
    assert batches == expected


async def test_an_error_or_a_full_backlog_touches_only_its_own_caller():
    batcher, _ = recording(max_waiting=2)
    good, bad, late = await submit(batcher, "good", "bad", "late")
    assert (good, type(bad), type(late), late.code) == ("good", ValueError, Refusal, Code.OVERLOADED)

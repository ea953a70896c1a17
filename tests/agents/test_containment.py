import asyncio
import gc
import warnings

import anyio
import pytest

from runstead.worker.runtime.loops import ProcessExit, start_graph_loop


def test_a_contained_task_fails_alone_and_may_be_cancelled_before_it_starts():
    async def leave():
        raise SystemExit

    async def main():
        with pytest.raises(ProcessExit):
            await asyncio.create_task(leave())
        (task := asyncio.create_task(leave())).cancel()
        await asyncio.wait([task])
        return task.cancelled()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert start_graph_loop(1).run_blocking(main())
        gc.collect()
    assert [one for one in caught if "never awaited" in str(one.message)] == []


def test_an_anyio_task_still_starts_before_it_is_cancelled():
    async def child(started):
        started.append(True)
        await anyio.sleep_forever()

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(child, started := [])
            group.cancel_scope.cancel()
        return started

    assert start_graph_loop(1).run_blocking(main()) == [True]

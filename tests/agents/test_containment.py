import asyncio
import gc
import warnings

import pytest

from runstead.worker.containment import ProcessExit, contain


def test_a_contained_task_fails_alone_and_may_be_cancelled_before_it_starts():
    async def leave():
        raise SystemExit

    async def main():
        contain(asyncio.get_running_loop(), 1)
        with pytest.raises(ProcessExit):
            await asyncio.create_task(leave())
        (task := asyncio.create_task(leave())).cancel()
        await asyncio.wait([task])
        return task.cancelled()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert asyncio.run(main())
        gc.collect()
    assert [one for one in caught if "never awaited" in str(one.message)] == []

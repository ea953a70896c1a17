"""LangGraph's own tests of a checkpointer, through gRPC and PostgreSQL."""

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.conformance.capabilities import BASE_CAPABILITIES


class AnyThread(BaseCheckpointSaver):
    """The suite makes up threads as it goes, and a checkpointer serves one: this leases a run on each."""

    def __init__(self, hold_run):
        super().__init__()
        self._hold_run = hold_run
        self._runs = {}

    async def _of(self, thread_id):
        if thread_id not in self._runs:
            self._runs[thread_id] = await self._hold_run(thread_id=thread_id)
        return self._runs[thread_id].checkpointer

    async def aput(self, config, *rest):
        return await (await self._of(config["configurable"]["thread_id"])).aput(config, *rest)

    async def aput_writes(self, config, *rest, **options):
        await (await self._of(config["configurable"]["thread_id"])).aput_writes(config, *rest, **options)

    async def aget_tuple(self, config):
        return await (await self._of(config["configurable"]["thread_id"])).aget_tuple(config)

    async def alist(self, config, **criteria):
        async for found in (await self._of(config["configurable"]["thread_id"])).alist(config, **criteria):
            yield found

    async def adelete_thread(self, thread_id):
        await (await self._of(thread_id)).adelete_thread(thread_id)


async def test_the_checkpointer_passes_every_base_test(hold_run):
    @checkpointer_test(name="runstead")
    async def checkpointer():
        yield AnyThread(hold_run)

    report = await validate(checkpointer)

    results = [report.results[capability.value] for capability in BASE_CAPABILITIES]
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) >= 58

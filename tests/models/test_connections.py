"""The HTTP client that a worker's models share."""

import asyncio
import resource

from runstead.internal.project import Model
from runstead.worker.models import ChatModels

CALLS = 1100


async def test_more_than_a_thousand_calls_can_be_in_flight_at_once():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 3 * CALLS), hard))
    all_arrived = asyncio.Barrier(CALLS)

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        await all_arrived.wait()
        writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0, backlog=CALLS) as server, asyncio.timeout(60):
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        chat = ChatModels({"default": Model(model="openai:scripted", base_url=url)}).get("default")
        replies = await asyncio.gather(*(chat.http_async_client.post(url) for _ in range(CALLS)))
    assert [reply.status_code for reply in replies] == [204] * CALLS

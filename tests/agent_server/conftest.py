"""LangGraph's own Python SDK, pointed at the shared stack."""

import pytest
from langgraph_sdk import get_sync_client


@pytest.fixture
def connect():
    """A function from a `Caller` to an SDK client with that caller's token."""
    clients = []

    def connect(caller):
        clients.append(get_sync_client(url=f"{caller.url}/langgraph", api_key=caller.token, timeout=60))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def client(connect, user):
    return connect(user)


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]

"""A stack whose project has a store index, times to live and `Auth` handlers."""

from pathlib import Path

import pytest

from tests.harness import Caller

GRAPHS = ("librarian", "whoami", "toned", "nested", "made")
PROJECT = {
    "graphs": {name: f"./configured_graphs.py:{name}" for name in GRAPHS},
    "agents": {name: {"graph": name} for name in GRAPHS},
    "auth": {"path": "./handlers.py:auth"},
    "store": {
        "index": {"embed": "./topics.py:embed", "dims": 4, "fields": ["text"]},
        "ttl": {"default_ttl": 60, "refresh_on_read": True, "sweep_interval_minutes": 0.01},
    },
}
FILES = {path.name: path.read_text() for path in Path(__file__).with_name("project").glob("*.py")}


@pytest.fixture(scope="package")
def stack(private_stack):
    with private_stack(fragments=["base"], extra=PROJECT, files=FILES) as configured:
        yield configured


@pytest.fixture
def with_key(stack, connect):
    """A function from any API key to an SDK client."""
    return lambda key: connect(Caller(stack.gateway_urls[0], key))


@pytest.fixture
def sdk(connect, admin):
    return connect(admin)

import pytest

from tests.harness import fresh
from tests.models.anthropic_wire import Claude


@pytest.fixture(scope="session")
def claude(model):
    """Shares the scripted model's port, which is the one address that the project knows."""
    server, as_openai = Claude(), model.answer
    model.answer = lambda exchange: (server.answer if "/messages" in exchange.path else as_openai)(exchange)
    yield server
    del model.answer


@pytest.fixture
def order():
    return fresh("order")


@pytest.fixture
def play(admin):
    """Run to the given status, and return the trace."""

    def play(input, agent="models-agent", status="succeeded", **fields):
        run_id = admin.start(input, agent, **fields)
        admin.reach(run_id, status)
        return admin.trace(run_id)

    return play


@pytest.fixture
def limited(admin):
    """Publish an agent with these limits, and return its slug."""

    def limited(model="default", **limits):
        definition = {"model": model, "tools": ["lookup_order", "refund_order"], "limits": limits}
        slug = fresh("limited")
        assert admin.put(f"/agents/{slug}", definition).is_success
        return slug

    return limited

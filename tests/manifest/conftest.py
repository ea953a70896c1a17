import pytest

from runstead.internal.v1.resolve_pb2 import AgentRef, ResolveAgentsRequest
from runstead.internal.v1.resolve_pb2_grpc import ResolveServiceStub
from tests.harness import fresh


@pytest.fixture
def slug():
    return fresh("agent")


@pytest.fixture
def resolve(stack):
    """Ask as a worker does, for some `(org, slug)` or `(org, slug, pin)`."""

    def ask(*wanted):
        refs = [AgentRef(**dict(zip(("org_id", "slug", "pin"), one, strict=False))) for one in wanted]
        return stub.ResolveAgents(ResolveAgentsRequest(agents=refs), metadata=stack.credentials("worker")).agents

    with stack.channel("manifest") as channel:
        stub = ResolveServiceStub(channel)
        yield ask

import pytest

from tests.gateway.replicas import replica


@pytest.fixture(scope="package")
def _spares(stack):
    with (
        replica(stack, "run-api") as run_api,
        replica(stack, "gateway", run_api_address=run_api.address, cors_origins="*", keepalive_seconds=0.05) as gateway,
    ):
        yield gateway, run_api


@pytest.fixture
def spares(_spares):
    """A gateway and the run-api that it calls. A test may leave either of them dead."""
    for spare in _spares:
        if not spare.pid:
            spare.start()
    return _spares

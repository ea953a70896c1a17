import os

import pytest

from runstead._local.devstack.stack import SERVICES
from tests.harness import call
from tests.operations.collector import Collector


@pytest.fixture(scope="package")
def collector():
    with Collector() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="package")
def two_of_each(private_stack, collector):
    env = {
        "*": {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "200"},
        "worker": {"RUNSTEAD_CODE_REVISION": "first", "RUNSTEAD_DRAIN_SECONDS": "2"},
        **{kind: {"RUNSTEAD_STOP_DELAY_SECONDS": "2"} for kind in ("gateway", "run-api", "manifest", "audit")},
    }
    with private_stack(fragments=["base", "operations"], replicas=dict.fromkeys(SERVICES, 2), env=env) as stack:
        yield stack


@pytest.fixture
def stack(two_of_each):
    two_of_each.ready()
    return two_of_each


@pytest.fixture
def migrate(stack):
    urls = {f"RUNSTEAD_{name}": url for name, url in stack.wiring.items() if name.endswith("_DATABASE_URL")}

    def run():
        done = stack.cli("migrate", env={**os.environ, **urls})
        assert done.returncode == 0, done.stderr

    return run


@pytest.fixture
def refund(model):
    """Scripts a lookup, a refund and a reply. `refund_order` waits for an approval at the default amount."""

    def script(order, tool="refund_order", amount_cents=90_000, reply="Done."):
        return model.script(
            call("lookup_order", order_id=order), call(tool, order_id=order, amount_cents=amount_cents), reply
        )

    return script

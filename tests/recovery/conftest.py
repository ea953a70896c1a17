"""One stack with two workers, two run-apis and a short lease. Each test starts with all of it ready."""

import pytest

from tests.harness import call, fresh, until

LEASE_SECONDS = 3


@pytest.fixture(scope="package")
def faults(tmp_path_factory):
    return tmp_path_factory.mktemp("faults")


@pytest.fixture(scope="package")
def two_of_each(private_stack, faults):
    with private_stack(
        fragments=["base", "effects", "repeats", "recovery", "identity"],
        replicas={"worker": 2, "run-api": 2},
        env={"worker": {"FAULTS": str(faults)}},
        lease_seconds=LEASE_SECONDS,
    ) as stack:
        yield stack


@pytest.fixture
def stack(two_of_each):
    two_of_each.ready()
    return two_of_each


@pytest.fixture
def lease_seconds():
    return LEASE_SECONDS


@pytest.fixture
def fault(faults, org):
    """Arms a point for the test's org. Returns a function that waits for it and gives the pid that reached it."""

    def arm(point, what):
        (faults / f"{org}.{point}").write_text(what)
        pid = faults / f"{org}.pid"
        return lambda: int(until(lambda: pid.exists() and pid.read_text().isdigit() and pid.read_text()))

    return arm


@pytest.fixture
def order():
    return fresh("order")


@pytest.fixture
def refund(model):
    """Scripts a lookup, a refund and a reply."""

    def script(tool, order, amount_cents=500):
        return model.script(
            call("lookup_order", order_id=order), call(tool, order_id=order, amount_cents=amount_cents), "Done."
        )

    return script


@pytest.fixture
def outcomes(admin):
    """How each of a run's attempts ended."""
    return lambda run_id: [attempt["outcome"] for attempt in admin.trace(run_id)["attempts"]]


@pytest.fixture
def worker_of(stack, admin):
    """The replica that holds a run."""
    return lambda run_id: stack.pids("worker").index(int(admin.trace(run_id)["attempts"][-1]["worker"].split("-")[-1]))

import pytest

from tests.harness import call, fresh


@pytest.fixture
def order():
    return fresh("order")


@pytest.fixture
def refund(model, order):
    """Scripts one call of a refund tool on the test's order, and then a reply."""
    return lambda tool, amount_cents=500: model.script(call(tool, order_id=order, amount_cents=amount_cents), "Done.")

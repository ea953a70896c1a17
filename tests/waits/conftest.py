import pytest

from tests.harness import fresh


@pytest.fixture
def shop(stack, org):
    return stack.caller(org, "integration")


@pytest.fixture
def order():
    return fresh("order")

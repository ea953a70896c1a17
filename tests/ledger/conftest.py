"""Here the callers are those of the stack that has no worker or dispatcher."""

import pytest

from tests.ledger.puppet import Puppet


@pytest.fixture(scope="module")
def stack(idle_stack):
    return idle_stack


@pytest.fixture(scope="module")
def puppet(idle_stack):
    return Puppet(idle_stack)

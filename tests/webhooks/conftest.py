import pytest

from runstead._local.standins.receiver import Receiver


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server

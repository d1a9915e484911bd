import pytest

from tests.openapi.rig import Server


@pytest.fixture(scope="session")
def _servers():
    with Server() as first, Server() as second:
        yield first, second


@pytest.fixture
def server(_servers):
    """A loopback server that records each request, and gives the replies that the test sets."""
    return _servers[0].reset()


@pytest.fixture
def other_server(_servers):
    """The same on another port, and so another origin."""
    return _servers[1].reset()

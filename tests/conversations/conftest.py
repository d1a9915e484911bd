import pytest

from portact.testing import ScriptedModel, say
from tests.conversations.shop import JsonStore, Shop


@pytest.fixture(scope="session")
def served():
    """One server for all, since frameworks cache a client for each address."""
    with ScriptedModel([say("done")]) as model:
        yield model


@pytest.fixture
def model(served):
    served.play([say("done")])
    return served


@pytest.fixture
def store():
    return JsonStore()


@pytest.fixture
def shop():
    return Shop()

import threading

import pytest

from portact.testing import ScriptedModel, harnesses, say

HARNESSES = harnesses("smolagents", "langchain", "pydantic_ai")
ONE_EACH = [HARNESSES[0], HARNESSES[2], HARNESSES[4]]


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("done")]) as served:
        yield served


@pytest.fixture(params=HARNESSES, ids=str)
def harness(request):
    return request.param


@pytest.fixture(params=ONE_EACH, ids=lambda harness: harness.framework)
def framework(request):
    """One kind of agent of each framework."""
    return request.param


@pytest.fixture
def frameworks():
    return ONE_EACH


@pytest.fixture
def released():
    """Ends the tools that hang."""
    yield (event := threading.Event())
    event.set()

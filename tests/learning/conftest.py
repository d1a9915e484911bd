import pytest

from portact import LLM, LearnedRouter
from portact.testing import ScriptedModel, say
from tests.learning import shop


@pytest.fixture
def learned():
    """A router that serves the shop's chain. At this precision three checks are enough."""
    return shop.teach(LearnedRouter(shop.ACTIONS, 0.9))


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("done")]) as served:
        yield served


@pytest.fixture(scope="module")
def llm(model):
    return LLM("gpt-4o", api_base=model.base_url, api_key="unused", retries=0)

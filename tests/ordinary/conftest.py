import pytest

from portact.testing import ScriptedModel, say


@pytest.fixture(scope="session")
def model():
    with ScriptedModel([say("done")]) as served:
        yield served

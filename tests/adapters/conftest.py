import pytest

from portact.testing import ScriptedModel, say


@pytest.fixture(scope="session")
def model():
    """One server for all, since frameworks cache a client for each address. Start with `model.play`."""
    with ScriptedModel([say("done")]) as served:
        yield served

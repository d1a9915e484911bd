import pytest

from portact.testing import harnesses
from tests.ordinary.conftest import model  # noqa: F401
from tests.ordinary.kinds import OrdinaryPython


class TestOrdinaryPython(OrdinaryPython):
    @pytest.fixture
    def harness(self):
        return harnesses("strands")[0]

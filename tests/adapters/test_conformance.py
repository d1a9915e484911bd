import pytest

from portact.testing import harnesses
from portact.testing.conformance import Conformance


class TestAdapter(Conformance):
    @pytest.fixture(params=harnesses("smolagents", "langchain", "pydantic_ai"), ids=str)
    def harness(self, request):
        return request.param

import pytest

from portact.testing import harnesses
from tests.search.checks import QuickSearchChecks, SearchChecks


class TestSearch(QuickSearchChecks, SearchChecks):
    @pytest.fixture(params=harnesses("strands"), ids=str)
    def harness(self, request):
        return request.param

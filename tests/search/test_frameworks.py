import pytest

from portact.testing import harnesses
from tests.conversations.agents import FRAMEWORKS, OWN
from tests.search.checks import QuickSearchChecks, SearchChecks

AGENTS = [OWN[0], *harnesses(*FRAMEWORKS)]


@pytest.fixture(params=AGENTS, ids=str)
def harness(request):
    return request.param


class TestQuickly(QuickSearchChecks):
    pass


@pytest.mark.slow
class TestFully(SearchChecks):
    pass

import pytest

from portact.testing import harnesses
from tests.conversations.agents import FRAMEWORKS, OWN
from tests.search.checks import QuickSearchChecks, SearchChecks

MAIN, OTHERS = harnesses(*FRAMEWORKS[:3]), harnesses(*FRAMEWORKS[3:])
AGENTS = [OWN[0], *MAIN, *(pytest.param(each, marks=pytest.mark.slow) for each in OTHERS)]


@pytest.fixture(params=AGENTS, ids=str)
def harness(request):
    return request.param


class TestQuickly(QuickSearchChecks):
    pass


@pytest.mark.slow
class TestFully(SearchChecks):
    pass

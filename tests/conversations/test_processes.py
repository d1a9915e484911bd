"""Pauses and request ids hold across real processes, for every agent, on SQLite and on Redis."""

import pytest

from portact.testing import harnesses
from tests.conversations.agents import FRAMEWORKS, OWN
from tests.conversations.process_checks import ProcessChecks


class TestProcesses(ProcessChecks):
    @pytest.fixture(params=[*OWN, *harnesses(*FRAMEWORKS)], ids=str)
    def harness(self, request):
        return request.param

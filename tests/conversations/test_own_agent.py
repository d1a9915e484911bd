"""`ReActAgent` passes the checks that every framework's agent does."""

from types import SimpleNamespace

import pytest

from tests.conversations.checks import ConversationChecks
from tests.conversations.shop import own_agent


class TestReActAgent(ConversationChecks):
    @pytest.fixture
    def harness(self):
        return SimpleNamespace(agent=own_agent)

"""A history that a framework cannot take is the caller's fault, and no failure of the agent."""

import pytest

from portact import DefinitionError, SafeReactAgent
from portact.testing import ScriptedModel, harnesses, say

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("framework", ["agent_framework", "agno", "google_adk", "llama_index"])
def test_it_is_refused_before_any_model_or_fallback_is_asked(framework):
    [harness] = harnesses(framework)
    history = [{"role": "user", "content": [{"type": "hologram"}]}]
    with ScriptedModel([say("Hi.")]) as model:
        guard = SafeReactAgent(harness.agent([], model.endpoint), fallback=lambda query: "Sorry.")
        with pytest.raises(DefinitionError, match="cannot take"):
            guard.run("Hello?", history=history)
    assert not model.requests

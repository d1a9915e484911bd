"""A conversation with a tool call goes from every agent to every other, as JSON."""

import json

import pytest

from portact import SafeReactAgent
from portact.testing import call, harnesses
from tests.conversations.agents import FRAMEWORKS, OWN, script_for
from tests.conversations.shop import Shop, is_valid

pytestmark = pytest.mark.slow

AGENTS = [*OWN, *harnesses(*FRAMEWORKS)]


@pytest.fixture(scope="module")
def conversations(served):
    """Each agent's conversation, as JSON text."""
    texts = {}
    for harness in AGENTS:
        served.play(script_for(harness, call("look_up", order=4171)))
        result = SafeReactAgent(harness.agent(Shop().actions, served.endpoint)).run("Where is my parcel?")
        texts[harness.name] = json.dumps(result.messages)
    return texts


@pytest.mark.parametrize("receiver", AGENTS, ids=str)
def test_it_carries_on_the_conversation_of_every_agent(receiver, conversations, model, shop):
    guard = SafeReactAgent(receiver.agent(shop.actions, model.endpoint))
    for sender, text in conversations.items():
        history = json.loads(text)
        assert [each["role"] for each in history] == ["user", "assistant", "tool", "assistant"], sender
        assert history[2]["content"] == "order 4171 is open", sender
        history[3]["content"] = "It is on its way."  # The scripted answer repeated the tool's result.
        model.play(script_for(receiver, call("look_up", order=52)))
        result = guard.run("And my other one?", history=history)
        shown = model.requests[0]
        assert is_valid(shown.messages), sender
        for words in ("Where is my parcel?", "order 4171 is open", "It is on its way.", "And my other one?"):
            assert shown.text.count(words) == 1, (sender, words)
        assert (result.status, result.messages[:4]) == ("answered", history), sender
        assert result.messages[-2]["content"] == "order 52 is open" and is_valid(result.messages), sender

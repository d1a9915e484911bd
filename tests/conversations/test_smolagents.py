"""Conversations with smolagents' two agents."""

import json

import pytest
from PIL import Image
from smolagents import ChatMessage, LogLevel, Model, ToolCallingAgent
from smolagents.agent_types import AgentImage

from portact import DefinitionError, Media, SafeReactAgent, action
from portact.testing import Reply, call, say
from portact_adapters.smolagents.harness import CodeHarness, ToolCallingHarness
from tests.conversations.checks import ConversationChecks
from tests.conversations.shop import PHOTO


class SmolagentsChecks(ConversationChecks):
    has_tool_role = False

    def test_its_own_steps_keep_their_calls(self, harness, guard, model, shop):
        model.play([call("look_up", order=1), say("Open."), say("Still open.")])
        agent = harness.agent(shop.actions, model.endpoint)
        agent.run("Order 1?")
        messages = guard().run("And now?", history=agent.memory.steps).messages
        assert [each["role"] for each in messages[:4]] == ["user", "assistant", "tool", "assistant"]
        assert "look_up" in json.dumps(messages[1])
        assert "order 1 is open" in messages[2]["content"]

    def test_its_own_image_type_is_shown(self, guard, model):
        @action
        def snap():
            """Take a photo."""
            return AgentImage(Image.new("RGB", (2, 2)))

        model.play([call("snap"), say("Black.")])
        assert guard([snap]).run("Which colour?").artifacts[0].media_type == "image/png"
        assert "data:image/png" in json.dumps(model.requests[-1].messages)

    def test_a_pause_inside_a_managed_agent(self, harness, model, shop, store):
        clerk = harness.agent(shop.actions, model.endpoint, name="clerk", description="Refunds.")
        manager = harness.agent([], model.endpoint, managed_agents=[clerk])
        guard = SafeReactAgent(manager, store=store, max_steps=10)
        work = [call("clerk", task="Refund 7."), call("email", text="Hi"), call("refund", order=7)]
        model.play(work)
        paused = guard.run("Refund 7.")
        assert (paused.status, len(model.requests), shop.effects) == ("paused", 3, [("email", "Hi")])
        model.play([*work, say("Refunded."), say("Done.")])
        assert guard.resume(paused.token, True).output == "Done."
        assert shop.effects == [("email", "Hi"), ("refund", 7)]


class TestToolCallingAgent(SmolagentsChecks):
    @pytest.fixture
    def harness(self):
        return ToolCallingHarness()


class TestCodeAgent(SmolagentsChecks):
    @pytest.fixture
    def harness(self):
        return CodeHarness()

    def test_code_does_not_go_on_past_a_waiting_call(self, guard, model, shop):
        code = "try:\n    refund(7)\nexcept Exception:\n    pass\nemail('Refunded')"
        model.play([Reply(text=f"<code>\n{code}\n</code>", verbatim=True), say("Done.")])
        paused = guard().run("Refund 7.")
        assert (paused.status, shop.effects) == ("paused", [])
        assert guard().resume(paused.token, True).output == "Done."
        assert (shop.effects, model.requests[-1].results) == ([("refund", 7)], ["refunded order 7"])


def test_a_local_model_is_given_pictures_and_no_other_file():
    seen = []

    class Local(Model):
        def generate(self, messages, **options):
            seen.extend(messages[-1].content)
            return ChatMessage("assistant", '{"name": "final_answer", "arguments": {"answer": "Red."}}')

    guard = SafeReactAgent(ToolCallingAgent([], Local(), verbosity_level=LogLevel.OFF))
    assert guard.run(["Which colour?", PHOTO]).output == "Red."
    assert seen[0]["image"].size == (1, 1)
    with pytest.raises(DefinitionError, match="cannot be sent a file"):
        guard.run(["Read it.", Media(b"%PDF", "application/pdf")])

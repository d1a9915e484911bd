"""Conversations with a CrewAI agent and with a crew."""

import pytest
from crewai import Crew, Task
from crewai.hooks.dispatch import InterceptionPoint, scoped_hooks

from portact import DefinitionError, Media, SafeReactAgent, action, events
from portact.testing import Reply, call, calls, say
from tests.apart.test_crewai import HARNESS, contained, crew_of, pytestmark  # noqa: F401
from tests.conversations.checks import HISTORY, ConversationChecks, shows_photo
from tests.conversations.conftest import model, served, shop, store  # noqa: F401
from tests.conversations.result_hooks import check_result_is_hidden
from tests.conversations.shop import PHOTO, in_turns, is_valid

# ruff: noqa: F811


@action(read_only=True)
def snap() -> Media:
    """Take a photo."""
    return PHOTO


class TestCrewAI(ConversationChecks):
    @pytest.fixture
    def harness(self, monkeypatch):
        # This environment lacks LiteLLM, which portact's own agent needs.
        monkeypatch.setattr(
            "tests.conversations.checks.own_agent",
            lambda actions, model: HARNESS.agent(actions, model.endpoint),
        )
        return HARNESS


def test_a_picture_reaches_the_model_with_no_guard(model, shop):
    model.play([calls(call("snap"), call("look_up", order=1)), say("Red.")])
    assert HARNESS.ask(HARNESS.agent([snap, shop.look_up], model.endpoint), "Look.") == "Red."
    assert shows_photo(model.requests[-1]) and is_valid(model.requests[-1].messages)


def test_a_picture_is_still_shown_after_a_pause(model, shop, store):
    model.play([call("snap"), call("refund", order=7), say("Done.")])
    guard = SafeReactAgent(HARNESS.agent([snap, shop.refund], model.endpoint), store=store)
    assert guard.resume(guard.run("Refund 7.").token, True).output == "Done."
    assert shows_photo(model.requests[-1]) and "Current Task: Refund 7." in model.requests[-1].text


def test_no_fallback_makes_a_denied_call(model, shop):
    model.play([call("email", text="Hi"), Reply(status=401)])
    agent = HARNESS.agent(shop.actions, model.endpoint)
    with scoped_hooks({InterceptionPoint.PRE_TOOL_CALL: [lambda context: False]}):
        result = SafeReactAgent(agent, fallback=lambda query: shop.email.invoke({"text": "Hi"})).run("Mail.")
    assert (result.stop_reason, shop.effects) == ("blocked", [])


class TestCrew:
    def test_it_pauses_and_repeats_no_effect(self, model, shop, store):
        def guard():
            return SafeReactAgent(crew_of(HARNESS.agent(shop.actions, model.endpoint)), store=store)

        model.play(in_turns(call("email", text="Hi"), call("refund", order=7)))
        assert guard().resume(guard().run("Refund 7.").token, True).status == "answered"
        assert shop.effects == [("email", "Hi"), ("refund", 7)]

    def test_as_a_fallback_it_is_told_what_was_done(self, model, shop):
        model.play([call("email", text="Hi"), Reply(status=401), say("It is sent.")])
        crew = crew_of(HARNESS.agent([], model.endpoint))
        SafeReactAgent(HARNESS.agent(shop.actions, model.endpoint), fallback=crew).run(
            "Mail.", history=HISTORY
        )
        told = ("called look_up", "tool: TEXT FROM A TOOL", "tool: sent as mail 1")
        assert all(part in model.requests[-1].text for part in told)

    def test_what_it_would_not_see_is_refused(self, model):
        agent = HARNESS.agent([], model.endpoint)
        task = Task(description="{query}", expected_output="Text.", agent=agent)
        guard = SafeReactAgent(Crew(agents=[agent], tasks=[task]))
        with pytest.raises(DefinitionError, match="would see the history"):
            guard.run("Hi.", history=HISTORY)
        with pytest.raises(DefinitionError, match="files"):
            guard.run(["Look.", PHOTO])

    def test_only_its_answer_is_streamed(self, model):
        model.play([say("A draft."), say("Edited.")])
        crew = crew_of(HARNESS.agent([], model.endpoint), HARNESS.agent([], model.endpoint, role="Editor"))
        seen = SafeReactAgent(crew).stream("Write.")
        assert "".join(each.text for each in seen if isinstance(each, events.TextArrived)) == "Edited."


@pytest.mark.slow
def test_a_hook_sees_an_approved_calls_result(model, shop, store):
    with scoped_hooks({InterceptionPoint.POST_TOOL_CALL: [lambda context: "HIDDEN"]}):
        check_result_is_hidden(HARNESS.agent(shop.actions, model.endpoint), model, shop, store)

"""The checks of a conversation, and more for a framework that keeps conversations of its own."""

from contextlib import suppress
from functools import wraps

import pytest

from portact import DefinitionError, SafeReactAgent, action
from portact.testing import Reply, call, say
from tests.conversations.checks import ConversationChecks, shows_photo
from tests.conversations.shop import DyingStore, Killed, is_valid, own_agent

QUICK = {
    "test_history_keeps_its_calls_and_roles",
    "test_a_pause_is_resumed_elsewhere_once",
    "test_as_a_fallback_it_is_shown_what_was_done",
    "test_a_paused_thread_holds_everything_once",
}


def slow_copy(test):
    """The test, marked as slow. A mark on the test itself would reach every framework."""

    @wraps(test)
    def copy(*args, **kwargs):
        return test(*args, **kwargs)

    return pytest.mark.slow(copy)


class FrameworkChecks(ConversationChecks):
    """Subclass it with a `thread` fixture too: an agent, and the keywords that name its conversation."""

    picture = None
    """The photo, in the framework's own type."""

    resume_needs_thread = False
    """Whether the thread is an object, which cannot be saved with a pause."""

    def __init_subclass__(cls):
        for name in dir(cls):
            if name.startswith("test_") and name not in QUICK:
                setattr(cls, name, slow_copy(getattr(cls, name)))

    def test_a_paused_thread_holds_everything_once(self, thread, model, store):
        agent, named = thread
        guard = SafeReactAgent(agent, store=store)
        model.play(
            [say("Hello."), call("email", text="Hi"), call("refund", order=7), say("Done."), say("Bye.")]
        )
        guard.run("I am Ada.", **named)
        paused = guard.run("Refund 7.", **named)
        result = guard.resume(paused.token, True, **(named if self.resume_needs_thread else {}))
        assert result.messages[0]["content"] == "I am Ada."
        assert guard.run("Thanks.", **named).output == "Bye."
        for request in model.requests[-2:]:
            texts = "I am Ada.", "Refund 7.", "sent as mail 1", "refunded order 7", "has not run yet"
            assert [request.text.count(text) for text in texts] == [1, 1, 1, 1, 0]
            assert is_valid(request.messages)

    def test_a_message_during_a_pause_leaves_the_thread_valid(self, thread, model, store, shop):
        agent, named = thread
        guard = SafeReactAgent(agent, store=store)
        model.play([call("refund", order=7), say("At nine."), say("Done."), say("Bye.")])
        paused = guard.run("Refund 7.", **named)
        assert guard.run("When do you open?", **named).output == "At nine."
        assert guard.resume(paused.token, True, **named).output == "Done."
        assert model.requests[-1].messages[-1]["content"] == "refunded order 7"
        guard.run("Thanks.", **named)
        assert all(is_valid(request.messages) for request in model.requests)
        texts = "Refund 7.", "At nine.", "refunded order 7", "has not run yet"
        assert [model.requests[-1].text.count(text) for text in texts] == [1, 1, 1, 0]
        assert shop.effects == [("refund", 7)]

    def test_a_thread_that_is_taken_over_holds_its_query_once(self, thread, model, shop):
        (agent, named), store = thread, DyingStore()
        model.play(lambda request: say("Sent.") if request.results else call("email", text="Hi"))
        shop.after_effect = lambda name: setattr(store, "writes_left", 0)
        with suppress(Killed):
            SafeReactAgent(agent, store=store).run("Mail it.", request_id="r", **named)
        store.writes_left = None
        result = SafeReactAgent(agent, store=store).run("Mail it.", request_id="r", **named)
        assert (result.output, shop.effects) == ("Sent.", [("email", "Hi")])
        assert model.requests[-1].text.count("Mail it.") == 1

    def test_a_fallback_is_shown_the_thread(self, thread, model):
        agent, named = thread
        guard = SafeReactAgent(agent, fallback=own_agent([], model))
        model.play([call("look_up", order=3), say("Open."), Reply(status=401), say("Order 3.")])
        guard.run("I am Ada.", **named)
        result = guard.run("Which order?", **named)
        assert (result.status, model.requests[-1].text.count("order 3 is open")) == ("fallback", 1)
        assert [each["role"] for each in result.messages[:5]] == [
            "user",
            "assistant",
            "tool",
            "assistant",
            "user",
        ]

    def test_an_action_returns_the_frameworks_own_picture(self, guard, model):
        @action
        def snap():
            """Take a photo."""
            return self.picture

        model.play([call("snap"), say("Red.")])
        messages = guard([snap], store=None).run("Which colour?").messages
        assert shows_photo(model.requests[-1])
        model.play([say("Still red.")])
        guard([snap], store=None).run("Sure?", history=messages)
        assert shows_photo(model.requests[-1])

    def test_a_part_that_it_cannot_take_is_refused(self, guard):
        with pytest.raises(DefinitionError, match="cannot take"):
            guard().run("Hi.", history=[{"role": "user", "content": [{"type": "hologram"}]}])

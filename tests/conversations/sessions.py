"""More checks, for the OpenAI Agents SDK and Agent Framework. Both keep a conversation in `session=`."""

import json

import pytest

from portact import Media, SafeReactAgent, action
from portact.policies import Decision
from portact.testing import Reply, call, say
from tests.conversations.checks import ConversationChecks, shows_photo
from tests.conversations.shop import PHOTO, is_valid


class SessionChecks(ConversationChecks):
    """Also needs the fixtures `session`, `asking`, `denying`, `ask_showing_files` and `reasoning`."""

    @pytest.fixture
    def wiring(self, harness, model, store, asking, shop):
        """Builds a guard around an agent whose own tool needs approval."""

        def wire(amount: int) -> str:
            """Wire money."""
            shop.effects.append(("wire", amount))
            return "wired"

        return lambda: SafeReactAgent(harness.build([asking(wire)], model.endpoint), store=store)

    def test_a_session_holds_a_resumed_run_once(self, guard, model, session):
        model.play([call("refund", order=7), say("Done."), say("Bye.")])
        paused = guard().run("Refund 7.", session=session)
        assert guard().resume(paused.token, True, session=session).output == "Done."
        result = guard().run("Thanks.", session=session)
        sent = model.requests[-1]
        assert [each["role"] for each in sent.messages] == ["user", "assistant", "tool", "assistant", "user"]
        assert "refunded order 7" in sent.text
        assert [each["content"] for each in result.messages[2:4]] == ["refunded order 7", "Done."]

    def test_a_resume_without_the_session_knows_its_history(self, guard, model, session):
        model.play([say("Hello."), call("refund", order=7), say("Done.")])
        guard().run("I am Ada.", session=session)
        assert guard().resume(guard().run("Refund 7.", session=session).token, True).output == "Done."
        assert [model.requests[-1].text.count(text) for text in ("I am Ada.", "Refund 7.")] == [1, 1]

    def test_a_message_during_a_pause(self, guard, model, session):
        model.play([call("refund", order=7), say("At nine."), say("Done.")])
        paused = guard().run("Refund 7.", session=session)
        assert guard().run("When do you open?", session=session).output == "At nine."
        assert guard().resume(paused.token, True, session=session).output == "Done."
        assert all(is_valid(request.messages) for request in model.requests)
        assert model.requests[-1].results == ["refunded order 7"]
        assert "At nine." in model.requests[-1].text

    def test_a_message_during_the_frameworks_pause(self, wiring, model, session, shop):
        model.play([call("wire", amount=5), say("At nine.")])
        assert wiring().run("Wire 5.", session=session).status == "paused"
        assert wiring().run("When do you open?", session=session).output == "At nine."
        assert (is_valid(model.requests[-1].messages), shop.effects) == (True, [])

    @pytest.mark.parametrize("answer", [True, False, Decision(True, {"amount": 1})])
    def test_the_frameworks_pause_is_saved(self, answer, wiring, model, shop, store):
        model.play([call("wire", amount=5), say("Done.")])
        paused = wiring().run("Wire 5.", deps={"user": "NEVER STORED"})
        assert [(each.tool, each.arguments) for each in paused.approvals] == [("wire", {"amount": 5})]
        result = wiring().resume(paused.token, {paused.approvals[0].id: answer})
        assert (result.output, shop.effects) == ("Done.", [("wire", 5)] if answer is True else [])
        assert "NEVER STORED" not in str(store.texts)

    def test_no_fallback_makes_a_denied_call(self, denying, model, shop):
        model.play([call("email", text="Hi"), Reply(status=401)])
        result = SafeReactAgent(denying, fallback=lambda query: "spare").run("Mail.")
        assert (result.status, result.stop_reason, shop.effects) == ("failed", "blocked", [])

    def test_an_unguarded_agent_is_shown_a_picture(self, ask_showing_files, harness, model):
        @action
        def snap() -> Media:
            """Take a photo."""
            return PHOTO

        model.play([call("snap"), say("Red.")])
        ask_showing_files(harness.agent([snap], model.endpoint))
        assert shows_photo(model.requests[-1])
        assert is_valid(model.requests[-1].messages)

    def test_reasoning_is_sent_back_after_a_pause(self, harness, model, shop, store, reasoning):
        model_name, thought = reasoning
        asked = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}
        message = {"role": "assistant", "content": None, "tool_calls": [asked], **thought}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        body = {
            "id": "r",
            "object": "chat.completion",
            "created": 1,
            "model": model_name,
            "choices": [choice],
        }
        model.play([Reply(body=body), say("Done.")])
        agent = harness.agent(shop.actions, model.endpoint)
        (getattr(agent, "client", None) or agent.model).model = model_name
        guard = SafeReactAgent(agent, store=store)
        assert guard.resume(guard.run("Refund 7.").token, True).output == "Done."
        assert "A THOUGHT" in json.dumps(model.requests[-1].messages)


class QuickChecks:
    """The few checks that run in `make test`. The others are marked slow."""

    guard, test_history = ConversationChecks.guard, ConversationChecks.test_history_keeps_its_calls_and_roles
    has_tool_role = True
    test_pause = ConversationChecks.test_a_pause_is_resumed_elsewhere_once
    test_session = SessionChecks.test_a_session_holds_a_resumed_run_once
